import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from trainables.metrics import score


@pytest.mark.parametrize("seed", range(20))
def test_scores_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    classes, count = int(rng.integers(2, 6)), int(rng.integers(2, 12))
    labels, logits = rng.integers(0, classes, count).tolist(), rng.normal(size=(count, classes))
    predictions = logits.argmax(1)
    expected = {
        "accuracy": metrics.accuracy_score(labels, predictions),
        "macro_f1": metrics.f1_score(labels, predictions, average="macro"),
        "weighted_f1": metrics.f1_score(labels, predictions, average="weighted"),
        "loss": metrics.log_loss(labels, softmax(logits, 1), labels=range(classes)),
    }
    if classes == 2:
        expected["f1"] = metrics.f1_score(labels, predictions, zero_division=0)
    assert score(labels, logits) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_multilabel_scores_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth, logits = rng.random((30, 4)) < 0.4, rng.normal(size=(30, 4))
    scores = score([tuple(np.flatnonzero(row)) for row in truth], logits)
    expected = {
        f"{kind}_f1": metrics.f1_score(truth, logits > 0, average=kind)
        for kind in ("micro", "macro", "weighted")
    }
    expected["map"] = metrics.average_precision_score(truth, logits)
    expected["accuracy"] = metrics.accuracy_score(truth, logits > 0)
    expected["loss"] = sum(metrics.log_loss(truth[:, c], 1 / (1 + np.exp(-logits[:, c]))) for c in range(4))
    assert scores == pytest.approx(expected)

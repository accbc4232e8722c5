"""Scores of class logits, as fractions."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.metrics import accuracy_score, average_precision_score, f1_score

from trainables.class_loss import class_loss, decisions, probabilities
from trainables.rows import Label, is_multilabel, membership


def score(labels: Sequence[Label], logits: np.ndarray) -> dict[str, float]:
    """With two classes, `f1` is that of the second. Multilabel `accuracy` needs every label right."""
    classes, multilabel = logits.shape[1], is_multilabel(labels)
    truth = membership(labels, classes)
    predicted = decisions(probabilities(logits, multilabel), multilabel)
    # A class that neither occurs nor is predicted has no F1, and is left out of the averages.
    f1 = f1_score(truth, predicted, average=None, zero_division=np.nan)
    scores = {
        "accuracy": accuracy_score(truth, predicted),
        "macro_f1": np.nanmean(f1),
        "weighted_f1": np.average(np.nan_to_num(f1), weights=truth.sum(0)),
        # From the logits: log_loss clips probabilities, which would tie all confident models.
        "loss": class_loss(torch.tensor(logits).double(), torch.tensor(truth).double(), multilabel),
    }
    if multilabel:
        occurring = np.flatnonzero(truth.any(0))
        scores["micro_f1"] = f1_score(truth, predicted, average="micro")
        scores["map"] = np.mean([average_precision_score(truth[:, c], logits[:, c]) for c in occurring])
    elif classes == 2:
        scores["f1"] = np.nan_to_num(f1[1])
    return {name: float(value) for name, value in scores.items()}

"""Scores of class logits, as fractions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from trainables.class_loss import class_loss, decisions, probabilities
from trainables.rows import Label, is_multilabel, membership


def score(labels: Sequence[Label], logits: np.ndarray) -> dict[str, float]:
    """With two classes, `f1` is that of the second. Multilabel `accuracy` needs every label right."""
    multilabel = is_multilabel(labels)
    truth = membership(labels, logits.shape[1])
    predicted = decisions(probabilities(logits, multilabel), multilabel)
    answered, logits = ~np.isnan(logits[:, 0]), np.nan_to_num(logits)  # a chat model's may not parse
    scores: dict[str, Any] = {
        **counted_scores(truth, predicted, np.ones(len(truth)), multilabel),
        "accuracy": np.mean((truth == predicted).all(1) & answered),
        # From the logits: clipped probabilities would tie all confident models.
        "loss": class_loss(torch.tensor(logits).double(), torch.tensor(truth).double(), multilabel),
    }
    if multilabel:
        from sklearn.metrics import average_precision_score  # slow to import

        occurring = np.flatnonzero(truth.any(0))
        precisions = [average_precision_score(truth[:, c], logits[:, c]) for c in occurring]
        scores["map"] = np.mean(precisions or 0.0)
    return {name: float(value) for name, value in scores.items()}


def counted_scores(
    truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray, multilabel: bool
) -> dict[str, np.ndarray]:
    """The scores that follow from counts. `weights` is [rows], or [resamples, rows] for many at once."""
    hits, support = weights @ (truth & predicted), weights @ truth
    claims = support + weights @ predicted
    f1 = _share(2 * hits, claims)
    scores = {
        "accuracy": weights @ (truth == predicted).all(1) / weights.sum(-1),
        # A class that neither occurs nor is predicted has no F1, and is left out of the average.
        "macro_f1": _share(f1.sum(-1), (claims > 0).sum(-1)),
        "weighted_f1": _share((f1 * support).sum(-1), support.sum(-1)),
    }
    if multilabel:
        scores["micro_f1"] = _share(2 * hits.sum(-1), claims.sum(-1))
    elif truth.shape[1] == 2:
        scores["f1"] = f1[..., 1]
    return scores


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)

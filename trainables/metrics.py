"""Scores of class logits, as fractions."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.metrics import accuracy_score, precision_recall_fscore_support


def score(labels: Sequence[int], logits: np.ndarray) -> dict[str, float]:
    """With two classes, `f1` is that of the second."""
    predictions, classes = logits.argmax(1), logits.shape[1]
    _, _, f1, support = precision_recall_fscore_support(
        labels, predictions, labels=range(classes), zero_division=np.nan
    )
    # A class that neither occurs nor is predicted has no F1, and scikit-learn's averages leave it out.
    scores = {
        "accuracy": accuracy_score(labels, predictions),
        "macro_f1": np.nanmean(f1),
        "weighted_f1": np.average(np.nan_to_num(f1), weights=support),
        # From the logits: log_loss clips probabilities, which would tie all confident models.
        "loss": torch.nn.functional.cross_entropy(torch.tensor(logits).double(), torch.tensor(labels)),
    }
    if classes == 2:
        scores["f1"] = np.nan_to_num(f1[1])
    return {name: float(value) for name, value in scores.items()}

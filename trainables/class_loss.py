"""How class logits are read: one choice among the classes, or a yes or no for each label."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


def class_loss(logits: Tensor, labels: Tensor, multilabel: bool) -> Tensor:
    """A row's negative log-likelihood, averaged over rows. Both tensors are [rows, classes]."""
    if multilabel:
        return F.binary_cross_entropy_with_logits(logits, labels, reduction="sum") / len(logits)
    return F.cross_entropy(logits, labels)


def probabilities(logits: np.ndarray, multilabel: bool) -> np.ndarray:
    exact = torch.tensor(logits).double()
    return (exact.sigmoid() if multilabel else exact.softmax(1)).numpy()


def decisions(probabilities: np.ndarray, multilabel: bool) -> np.ndarray:
    """[rows, classes]: the likeliest class, or every label that is more likely than not. NaN chooses none."""
    if multilabel:
        return probabilities > 0.5
    return np.eye(probabilities.shape[1], dtype=bool)[probabilities.argmax(1)] & ~np.isnan(probabilities)


def names_of(members: np.ndarray, labels: Sequence[str], multilabel: bool) -> list[Any]:
    """Each row's label, or its list of labels."""
    names = [list(compress(labels, row)) for row in members.tolist()]
    return names if multilabel else [row[0] if row else None for row in names]


def label_names(probabilities: np.ndarray, labels: Sequence[str], multilabel: bool) -> list[Any]:
    """None for a row whose probabilities are NaN."""
    names = names_of(decisions(probabilities, multilabel), labels, multilabel)
    return [None if gap else name for name, gap in zip(names, np.isnan(probabilities[:, 0]), strict=True)]


def prediction_columns(
    probabilities: np.ndarray, labels: Sequence[str], multilabel: bool
) -> dict[str, list[Any]]:
    cells = probabilities.astype(object)
    cells[np.isnan(probabilities)] = None
    return {
        "prediction": label_names(probabilities, labels, multilabel),
        **{f"probability_{name}": cells[:, i].tolist() for i, name in enumerate(labels)},
    }

"""How class logits are read: one choice among the classes, or a yes or no for each label."""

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
    """[rows, classes]: the likeliest class, or every label that is more likely than not."""
    return (
        probabilities > 0.5
        if multilabel
        else np.eye(probabilities.shape[1], dtype=bool)[probabilities.argmax(1)]
    )

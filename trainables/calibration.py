"""Temperature scaling: one number that makes probabilities honest and changes no decision."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from trainables.class_loss import class_loss
from trainables.rows import Label, is_multilabel, membership

_BOUNDS = np.log([0.05, 100])


def fit_temperature(labels: Sequence[Label], logits: np.ndarray) -> float:
    """The divisor of held-out logits that gives them the least cross-entropy.

    The targets allow for one more row of either outcome, as in Platt's method. Otherwise a few rows that are
    all right would drive the probabilities to 1.
    """
    classes, multilabel, doubt = logits.shape[1], is_multilabel(labels), 1 / (len(labels) + 2)
    targets = np.where(membership(labels, classes), 1 - doubt, doubt / (classes - 1))

    def loss(log_temperature: float) -> float:
        scaled = torch.tensor(logits / np.exp(log_temperature)).double()
        return class_loss(scaled, torch.tensor(targets), multilabel).item()

    return float(np.exp(minimize_scalar(loss, bounds=_BOUNDS, method="bounded").x))

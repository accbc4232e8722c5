"""The score of all folds' held-out rows together, and its interval."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from trainables.class_loss import decisions
from trainables.metrics import counted_scores, score
from trainables.rows import Label, is_multilabel, membership

_RESAMPLES, _AT_ONCE = 2000, 100
_TAILS, _Z = (0.025, 0.975), 1.96


def pooled_scores(labels: Sequence[Label], probabilities: np.ndarray) -> dict[str, float]:
    finite = probabilities.clip(1e-300, 1 - 1e-16)
    return score(labels, logit(finite) if is_multilabel(labels) else np.log(finite))


def intervals(labels: Sequence[Label], probabilities: np.ndarray) -> dict[str, tuple[float, float]]:
    """95%, for the scores that follow from counts: the wider of the rows' bootstrap and Wilson's interval.

    The first knows that a rare class's F1 is uncertain. The second knows that no mistakes in 50 rows is not
    certainty, where every resample would say so.
    """
    rows, multilabel, rng = len(labels), is_multilabel(labels), np.random.default_rng(0)
    outcomes = membership(labels, probabilities.shape[1]), decisions(probabilities, multilabel)
    draws = [
        counted_scores(*outcomes, rng.multinomial(rows, [1 / rows] * rows, _AT_ONCE) * 1.0, multilabel)
        for _ in range(_RESAMPLES // _AT_ONCE)
    ]
    bounds = {}
    for name, value in counted_scores(*outcomes, np.ones(rows), multilabel).items():
        ends = [*np.quantile([draw[name] for draw in draws], _TAILS), *_wilson(float(value), rows)]
        bounds[name] = max(float(min(ends)), 0.0), min(float(max(ends)), 1.0)
    return bounds


def _wilson(share: float, rows: int) -> tuple[float, float]:
    centre, half = share + _Z**2 / (2 * rows), _Z * np.sqrt(share * (1 - share) / rows + (_Z / rows / 2) ** 2)
    return (centre - half) / (1 + _Z**2 / rows), (centre + half) / (1 + _Z**2 / rows)

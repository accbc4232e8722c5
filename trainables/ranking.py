"""The one rule that picks checkpoints, guides Optuna and ASHA, and picks winners."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel

FAILED_MERIT = -1.0  # below that of any score


class Evaluation(BaseModel, frozen=True):
    step: int
    dev: dict[str, float]
    train: dict[str, float] = {}  # each loss term's mean since the evaluation before


def merit(dev: Mapping[str, float], metric: str) -> float:
    """Higher is better: the metric to six decimals, then lower cross-entropy.

    It is one number because Optuna and ASHA take one. The loss moves it by less than the metric's last digit.
    """
    return round(dev[metric], 6) - 5e-7 * dev["loss"] / (1 + dev["loss"]) if dev else 0.0


def best_evaluation(curve: Sequence[Evaluation], metric: str) -> Evaluation:
    """The earliest, where several tie."""
    return max(curve, key=lambda evaluation: merit(evaluation.dev, metric))

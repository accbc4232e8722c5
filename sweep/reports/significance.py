"""How far a paired difference could be off, given other seeds and other test rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from sweep.reports.outcome import Tested
from trainables.metrics import counted_scores

FEWEST_SEEDS = 3
_RESAMPLES = 500


@dataclass(frozen=True)
class Difference:
    value: float
    seeds: int
    variance: float
    doubt: float  # how unsure the variance itself is: the denominator of Satterthwaite's degrees of freedom

    @classmethod
    def of(
        cls, ours: Sequence[Tested], theirs: Sequence[Tested], metric: str, multilabel: bool
    ) -> "Difference":
        """The mean over seeds of our score less theirs. Both have the same rows in each seed."""
        numbers: dict[tuple[str, ...], int] = {}
        rows = [[numbers.setdefault(text, len(numbers)) for text in run.texts] for run in ours]
        # A text has one weight in a resample, whichever seeds test on it. The first is the data itself.
        weights = np.random.default_rng(0).standard_exponential((1 + _RESAMPLES, len(numbers)))
        weights[0] = 1

        def scores(run: Tested, own: list[int]) -> np.ndarray:
            return counted_scores(run.truth, run.predicted, weights[:, own], multilabel)[metric]

        gaps = np.array(
            [scores(a, own) - scores(b, own) for a, b, own in zip(ours, theirs, rows, strict=True)]
        )
        observed, shifts, count = gaps[:, 0], gaps[:, 1:] - gaps[:, 1:].mean(1, keepdims=True), len(gaps)
        if count < 2:
            return cls(float(observed.mean()), count, np.inf, np.inf)
        # Resampling the seeds has this variance in closed form. Part of it is each seed's own luck with the
        # rows, which resampling those counts too.
        by_seeds, counted_twice = observed.var(ddof=1) / count, shifts.var(0, ddof=1).mean() / count
        variance = shifts.mean(0).var() + max(by_seeds - counted_twice, 0)
        # A few seeds may agree by chance, which would pass for certainty. The cap was set by simulation.
        most_freedom = max(count - 1, (count - 1) ** 2 / 2)
        doubt = max(max(by_seeds, counted_twice) ** 2 / (count - 1), variance**2 / most_freedom)
        return cls(float(observed.mean()), count, variance, doubt)

    @classmethod
    def average(cls, tasks: Sequence[Sequence["Difference"]]) -> "Difference":
        """Over these very settings. Those of one task share rows, so their errors are taken to add up."""
        parts = [part for task in tasks for part in task]
        variances = [sum(np.sqrt(part.variance) / len(parts) for part in task) ** 2 for task in tasks]
        freedoms = [min(part._freedom for part in task) for task in tasks]
        doubt = sum(variance**2 / freedom for variance, freedom in zip(variances, freedoms, strict=True))
        value, seeds = np.mean([part.value for part in parts]), max(part.seeds for part in parts)
        return cls(float(value), seeds, sum(variances), doubt)

    @property
    def can_tell(self) -> bool:
        return self.seeds >= FEWEST_SEEDS and bool(np.isfinite(self.variance))

    def interval(self, comparisons: int = 1) -> tuple[float, float]:
        """All `comparisons` such intervals hold their true values 95 times in 100, by Bonferroni's bound."""
        half = stats.t.isf(0.025 / comparisons, self._freedom) * np.sqrt(self.variance)
        return self.value - float(half), self.value + float(half)

    def p_value(self, comparisons: int = 1) -> float:
        if not self.variance:  # the same predictions, or right on every row where the other is wrong
            return float(not self.value)
        return min(
            float(2 * comparisons * stats.t.sf(abs(self.value) / np.sqrt(self.variance), self._freedom)), 1
        )

    @property
    def _freedom(self) -> float:
        """Student's t, since a handful of seeds gives only a rough variance."""
        return min(self.variance**2 / self.doubt, 1e6) if self.doubt else 1e6

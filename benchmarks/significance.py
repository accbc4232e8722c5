"""How often the comparison calls a difference significant, on simulated methods."""

import numpy as np
import pandas as pd
from scipy.stats import norm

from sweep.reports.outcome import Tested
from sweep.reports.significance import Difference

_ACCURACY = 0.85
# What decides whether a run gets a row right: the row, the method's way with that row, and the run's luck.
_SHARES = np.sqrt([0.6, 0.2, 0.2])


def simulated(
    rng: np.random.Generator, gap: float, seeds: int, spread: float, rows: int
) -> list[list[Tested]]:
    """Two methods. A seed's true accuracy has the standard deviation `spread`, independently in each."""
    texts: list[tuple[str, ...]] = [(str(row),) for row in range(rows)]
    truth, hardness = np.eye(2, dtype=bool)[rng.integers(2, size=rows)], rng.normal(size=rows)
    methods = []
    for accuracy in (_ACCURACY + gap, _ACCURACY):
        bars = norm.ppf(rng.normal(accuracy, spread, (seeds, 1)).clip(0, 1))
        luck = (
            _SHARES[0] * hardness
            + _SHARES[1] * rng.normal(size=rows)
            + _SHARES[2] * rng.normal(size=(seeds, rows))
        )
        answers = (truth == right[:, None] for right in luck < bars)
        methods.append([Tested(texts, truth, answer, answer) for answer in answers])
    return methods


def rate_of_significance(gap: float, seeds: int, spread: float, rows: int, repeats: int) -> float:
    rng = np.random.default_rng(0)
    pairs = (simulated(rng, gap, seeds, spread, rows) for _ in range(repeats))
    return float(np.mean([Difference.of(a, b, "accuracy", False).p_value() < 0.05 for a, b in pairs]))


if __name__ == "__main__":
    cases = [
        (0, 5, 0.01),
        (0, 3, 0.01),
        (0, 5, 0.03),
        (0, 3, 0.03),
        (0, 5, 0),
        (0.03, 5, 0.01),
        (0.03, 3, 0.01),
    ]
    rates = [(*case, rate_of_significance(*case, rows=2000, repeats=500)) for case in cases]
    print(pd.DataFrame(rates, columns=["gap", "seeds", "spread", "significant"]))

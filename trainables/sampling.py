"""Which training rows make up each batch."""

from collections.abc import Iterator

import numpy as np


def batches(classes: np.ndarray, size: int, power: float, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Shuffled epochs, or with `power` above 0, draws that weigh a row by its class's size to the -power.

    Those are with replacement: without, a large batch would use up the rare classes.
    """
    rows = len(classes)
    weights = np.bincount(classes)[classes] ** -float(power)
    while True:
        if power:
            yield rng.choice(rows, size, p=weights / weights.sum())
        else:
            yield from np.split(rng.permutation(rows), range(size, rows, size))

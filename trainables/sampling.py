"""Which training rows make up each batch, and which stand for them all."""

from collections.abc import Iterator

import numpy as np

from trainables.rows import Rows, membership

SAMPLE_ROWS = 512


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


def sample_of(rows: Rows, classes: int) -> Rows:
    """Every row of a small set. Of a large one, about as many of each class."""
    members = membership(rows.labels, classes)
    order = np.random.default_rng(0).permutation(len(rows))
    wanted = members[order] & (members[order].cumsum(0) <= max(SAMPLE_ROWS // classes, 4))
    return rows.take(sorted(order[wanted.any(1)].tolist()))

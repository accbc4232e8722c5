"""Few-shot train and dev rows, drawn from a pool as LM-BFF draws them."""

from collections.abc import Sequence

import numpy as np

from trainables.errors import InputError
from trainables.rows import Rows


def draw(
    pool: Rows, labels: Sequence[str], shots: Sequence[int], seed: int, exclude: Sequence[str] | None
) -> tuple[Rows, Rows]:
    """`shots[label]` rows of each class for train, and the next as many for dev.

    No text is drawn twice or taken from `exclude`. With None, as in LM-BFF itself, repeats stay.
    """
    taken = {comparable(text) for text in exclude or ()}
    groups: dict[int, list[int]] = {}
    for index in np.random.RandomState(seed).permutation(len(pool)).tolist():
        text = comparable(pool.texts[index])
        if exclude is None or text not in taken:
            taken.add(text)
            groups.setdefault(pool.labels[index], []).append(index)

    short = [
        f"'{name}' needs {2 * shots[label]} and has {len(groups.get(label, ()))}"
        for label, name in enumerate(labels)
        if len(groups.get(label, ())) < 2 * shots[label]
    ]
    if short:
        raise InputError(f"Too few rows to draw train and dev from: {'; '.join(short)}. Lower --shots.")
    train = [index for label, group in groups.items() for index in group[: shots[label]]]
    dev = [index for label, group in groups.items() for index in group[shots[label] : 2 * shots[label]]]
    return pool.take(train), pool.take(dev)


def comparable(text: str) -> str:
    """Texts that differ only in case or spacing count as the same."""
    return " ".join(text.casefold().split())

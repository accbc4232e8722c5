"""The rows of DART's fluency loss: the gold label at the mask, and part of the text hidden."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trainables.tokens import Layout, TokenRow


def fluency_rows(
    rows: Sequence[TokenRow], labels: np.ndarray, layout: Layout, rate: float, rng: np.random.Generator
) -> tuple[list[TokenRow], np.ndarray, np.ndarray]:
    """The copies, the indices of their hidden tokens when laid end to end, and those tokens' ids.

    `labels` is [rows, classes]. A row with several labels shows one of them at random.
    """
    copies = []
    hidden_at: list[int] = []
    targets: list[int] = []
    start = 0
    for row, gold in zip(rows, labels, strict=True):
        if not (len(row.text_at) and gold.any()):
            continue
        label = rng.choice(np.flatnonzero(gold))
        hidden = rng.choice(row.text_at, max(1, round(rate * len(row.text_at))), replace=False)
        ids, slots = row.ids.copy(), row.slots.copy()
        ids[hidden] = layout.mask_id
        ids[row.mask_at] = layout.label_ids[label][0]
        slots[row.mask_at] = len(layout.soft_ids) + label  # label vectors follow the template's
        copies.append(replace(row, ids=ids, slots=slots))
        hidden_at += (start + hidden).tolist()
        targets += row.ids[hidden].tolist()
        start += len(ids)
    return copies, np.array(hidden_at, dtype=np.int64), np.array(targets, dtype=np.int64)

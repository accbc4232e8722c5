"""LM-BFF's demonstrations: after each row, one training row of every class with its label word filled in."""

from dataclasses import replace

import numpy as np

from trainables.tokens import NO_SLOT, Layout, TokenRow


class Demonstrations:
    def __init__(self, layout: Layout, rows: list[TokenRow], labels: np.ndarray) -> None:
        """`labels` is [rows, classes]."""
        self._layout, self._rows, self._labels = layout, rows, labels

    def draw(self, rng: np.random.Generator, for_row: int | None = None) -> np.ndarray:
        """Their tokens. A training row is never its own demonstration, which would give its label away."""
        pieces = [np.zeros(0, dtype=np.int64)]
        for members, word in zip(self._labels.T, self._layout.label_ids, strict=True):
            if others := [row for row in np.flatnonzero(members) if row != for_row]:
                row = self._rows[rng.choice(others)]
                pieces += [
                    row.ids[self._layout.opening : row.mask_at],
                    np.array(word),
                    row.ids[row.mask_at + 1 :],
                ]
        return np.concatenate(pieces)


def followed_by(row: TokenRow, tokens: np.ndarray, positions: int) -> TokenRow:
    tokens = tokens[: positions - len(row.ids)]
    return replace(
        row,
        ids=np.r_[row.ids, tokens],
        slots=np.r_[row.slots, np.full_like(tokens, NO_SLOT)],
        segments=np.r_[row.segments, np.zeros_like(tokens)],
    )

"""Rows laid end to end, with the indices that turn them into a padded grid and back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from trainables.tokens import NO_SLOT, TokenRow


@dataclass(frozen=True)
class Batch:
    """T tokens in B rows, the longest of L. A token's index counts along the T."""

    ids: Tensor  # [T]
    positions: Tensor  # [T]: within the token's own row
    segments: Tensor | None  # [T], unless all are 0
    grid: Tensor  # [B, L]: the token in each cell; a padding cell repeats its row's last
    real: Tensor  # [B, L]: false on padding
    cells: Tensor  # [T]: each token's cell in the flattened grid
    starts: Tensor  # [B]: each row's first token
    masks: Tensor  # [B]: each row's mask
    soft_at: Tensor  # the tokens whose embedding a prompt vector replaces,
    soft_slots: Tensor  # and which vector


def pack(rows: Sequence[TokenRow], device: torch.device) -> Batch:
    lengths = np.array([len(row.ids) for row in rows])
    starts = lengths.cumsum() - lengths
    columns = np.arange(lengths.max())
    real = columns < lengths[:, None]
    slots = np.concatenate([row.slots for row in rows])
    soft_at = np.flatnonzero(slots != NO_SLOT)
    arrays = {
        "ids": np.concatenate([row.ids for row in rows]),
        "positions": np.arange(lengths.sum()) - starts.repeat(lengths),
        "grid": starts[:, None] + np.minimum(columns, lengths[:, None] - 1),
        "real": real,
        "cells": np.flatnonzero(real),
        "starts": starts,
        "masks": starts + np.array([row.mask_at for row in rows]),
        "soft_at": soft_at,
        "soft_slots": slots[soft_at],
    }
    segments = np.concatenate([row.segments for row in rows])
    return Batch(
        segments=torch.from_numpy(segments).to(device) if segments.any() else None,
        **{name: torch.from_numpy(array).to(device) for name, array in arrays.items()},
    )

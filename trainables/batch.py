"""Rows laid end to end."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from trainables.device import send
from trainables.tokens import NO_SLOT, TokenRow


@dataclass(frozen=True)
class Batch:
    """T tokens in B rows. A token's index counts along the T."""

    lengths: np.ndarray  # [B], on the host
    ids: Tensor  # [T]
    rows: Tensor  # [T]: the row that each token is in
    positions: Tensor  # [T]: within that row
    segments: Tensor  # [T]
    starts: Tensor  # [B]: each row's first token
    masks: Tensor  # [B]: each row's mask
    soft_at: Tensor  # the tokens whose embedding a prompt vector replaces,
    soft_slots: Tensor  # and which vector


def pack(rows: Sequence[TokenRow], device: torch.device) -> Batch:
    lengths = np.array([len(row.ids) for row in rows])
    starts = lengths.cumsum() - lengths
    slots = np.concatenate([row.slots for row in rows])
    soft_at = np.flatnonzero(slots != NO_SLOT)
    arrays = {
        "ids": np.concatenate([row.ids for row in rows]),
        "rows": np.arange(len(rows)).repeat(lengths),
        "positions": np.arange(lengths.sum()) - starts.repeat(lengths),
        "segments": np.concatenate([row.segments for row in rows]),
        "starts": starts,
        "masks": starts + np.array([row.mask_at for row in rows]),
        "soft_at": soft_at,
        "soft_slots": slots[soft_at],
    }
    sent = send(np.concatenate(list(arrays.values())), device).split([len(a) for a in arrays.values()])
    return Batch(lengths, **dict(zip(arrays, sent, strict=True)))

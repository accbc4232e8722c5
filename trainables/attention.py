"""Attention over packed rows: the only place where a batch is padded."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AttentionInterface, PreTrainedModel

from trainables.device import send
from trainables.dropout import dropout as drop

_GROUP_COST = 80_000  # on a CPU, one more group takes about as long as this many attention scores


class Packing:
    """Keeps each token's attention within its own row, for one pass."""

    def __init__(self) -> None:
        self._masks: dict[int | None, list[Tensor]] = {}

    def attend(self, qkv: list[Tensor], scaling: float, dropout: float, window: int | None) -> Tensor:
        """Each of `qkv`, and the result, is [tokens, heads, size]."""
        if window not in self._masks:  # the same for every layer
            dtype = torch.float32 if qkv[0].is_cpu else qkv[2].dtype
            self._masks[window] = [
                torch.where(seen, 0, -torch.inf).to(dtype) for seen in self._visible(window)
            ]
        groups = zip(*map(self._split, qkv), self._masks[window], strict=True)
        return self._join([_mix(scaling, dropout, *group) for group in groups]).view(qkv[2].shape)

    def _visible(self, window: int | None) -> Iterator[Tensor]:
        """For each group, which keys each query sees."""
        raise NotImplementedError

    def _split(self, states: Tensor) -> list[Tensor]:
        """Groups of [rows, heads, length, size]."""
        raise NotImplementedError

    def _join(self, groups: list[Tensor]) -> Tensor:
        raise NotImplementedError


class ByLength(Packing):
    """Rows of like length share a padded grid. A GPU gets one grid, since there each launch costs more."""

    def __init__(self, lengths: np.ndarray, heads: int, device: torch.device) -> None:
        super().__init__()
        starts, longest_first = lengths.cumsum() - lengths, np.argsort(-lengths, kind="stable")
        groups = _like_lengths(longest_first, lengths**2 * heads) if device.type == "cpu" else [longest_first]
        self._device, self._heads = device, heads
        self._lengths = [lengths[rows] for rows in groups]
        cells, real = [], []
        for rows, positions in zip(groups, map(_positions, self._lengths), strict=True):
            # [rows, heads, length]: where each cell's vector is, among the tokens' heads laid end to end
            cells.append((starts[rows, None] + positions)[:, None] * heads + np.arange(heads)[:, None])
            real.append(np.broadcast_to(_is_real(positions)[:, None], cells[-1].shape))
        self._sizes = [grid.size for grid in cells]
        sources, filled = np.concatenate(cells, axis=None), np.flatnonzero(np.concatenate(real, axis=None))
        places = np.empty_like(filled)
        places[sources[filled]] = filled
        self._sources, self._places = send(sources, device), send(places, device)

    def _visible(self, window: int | None) -> Iterator[Tensor]:
        for positions in map(_positions, self._lengths):
            visible = _is_real(positions)[:, None]
            if window is not None and positions.shape[1] > window:
                visible = visible & (abs(positions[:, :, None] - positions[:, None]) < window)
            yield send(visible[:, None], self._device)

    def _split(self, states: Tensor) -> list[Tensor]:
        cells = _Pad.apply(states.flatten(0, 1), self._sources, self._places)
        grids = cells.split(self._sizes) if len(self._sizes) > 1 else [cells]
        return [
            grid.unflatten(0, (len(lengths), self._heads, -1))
            for grid, lengths in zip(grids, self._lengths, strict=True)
        ]

    def _join(self, groups: list[Tensor]) -> Tensor:
        cells = [group.flatten(0, 2) for group in groups]
        return (torch.cat(cells) if len(cells) > 1 else cells[0]).index_select(0, self._places)


class OneRow(Packing):
    """All tokens in one row under a block mask. It wastes scores, but no shape depends on a row's length."""

    def __init__(self, rows: Tensor, positions: Tensor) -> None:
        super().__init__()
        self._rows, self._positions = rows, positions

    def _visible(self, window: int | None) -> Iterator[Tensor]:
        visible = self._rows[:, None] == self._rows
        if window is not None:
            visible &= (self._positions[:, None] - self._positions).abs() < window
        yield visible[None, None]

    def _split(self, states: Tensor) -> list[Tensor]:
        return [states.transpose(0, 1)[None]]

    def _join(self, groups: list[Tensor]) -> Tensor:
        return groups[0].squeeze(0).transpose(0, 1).contiguous()


class _Pad(torch.autograd.Function):
    """No gradient reaches a padding cell, so the way back is a second look-up instead of a slow sum."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, sources: Tensor, places: Tensor) -> Tensor:
        ctx.places = places
        return vectors.index_select(0, sources)

    @staticmethod
    def backward(ctx: Any, cells: Tensor) -> tuple[Tensor, None, None]:
        return cells.index_select(0, ctx.places), None, None


def use_packed_attention(model: PreTrainedModel) -> None:
    """From here on the model takes one long row, and a `Packing` as the keyword `packing`."""
    AttentionInterface.register("packed", _attend)
    model.set_attn_implementation("packed")


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    packing: Packing,
    scaling: float,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    qkv = [states.squeeze(0).transpose(0, 1) for states in (query, key, value)]
    return packing.attend(qkv, scaling, dropout, sliding_window)[None], None


def _mix(
    scaling: float, dropout: float, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor
) -> Tensor:
    if not queries.is_cpu:
        return F.scaled_dot_product_attention(queries, keys, values, mask, dropout, scale=scaling)
    # Written out, because torch's own is slower on a CPU. So is a softmax of short rows in 16 bits.
    scores = torch.add(mask, (queries @ keys.mT).float(), alpha=scaling)
    return drop(scores.softmax(-1).to(values.dtype), dropout) @ values


def _like_lengths(rows: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    """Cut these rows, which are longest first, wherever that spares enough padding."""
    spared = (scores[rows[0]] - scores[rows]) * np.arange(len(rows), 0, -1)
    cut = spared.argmax()
    if spared[cut] <= _GROUP_COST:
        return [rows]
    return _like_lengths(rows[:cut], scores) + _like_lengths(rows[cut:], scores)


def _positions(lengths: np.ndarray) -> np.ndarray:
    """[rows, longest]. A padding cell repeats its row's last position, so it too has keys to see."""
    return np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)


def _is_real(positions: np.ndarray) -> np.ndarray:
    return positions == np.arange(positions.shape[1])

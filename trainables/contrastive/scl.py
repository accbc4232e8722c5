"""The supervised contrastive loss. Its variants differ only in the groups that they take it within."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainables.contrastive.losses import against_members, against_prototypes
from trainables.device import send
from trainables.rows import rarest_labels

if TYPE_CHECKING:
    from trainables.config import TrialConfig

_PADDING = -1


@dataclass(frozen=True)
class Side:
    """One class of a batch. Members are indices: the batch's rows first, then the running means."""

    rows: list[int]
    mean: int | None  # None until a row of this class has been seen


class Scl(nn.Module):
    """One group: the whole batch."""

    copies_are_partners = False  # whether a row that is in a group twice pairs with itself
    sums: Tensor

    def __init__(self, config: TrialConfig, train_labels: np.ndarray, hidden_size: int) -> None:
        """`train_labels` is [training rows, classes]."""
        super().__init__()
        self.config = config
        self.train_labels = train_labels
        self.train_classes = rarest_labels(train_labels)
        self.classes = train_labels.shape[1]
        self.projection: nn.Module = nn.Identity()
        if size := config.projection_size:
            self.projection = nn.Sequential(
                nn.Linear(hidden_size, hidden_size), nn.ReLU(), nn.Linear(hidden_size, size)
            )
        # Of the representations so far: each class's, then for each class those of all the rest.
        self.register_buffer("sums", torch.zeros(2 * self.classes, size or hidden_size), persistent=False)
        self.seen = np.zeros(2 * self.classes, dtype=bool)

    def extra_rows(self, batch: np.ndarray, rng: np.random.Generator) -> list[int]:
        """Training rows that this term needs beside the batch's own."""
        return []

    def groups(self, sides: list[Side], rng: np.random.Generator) -> list[list[int]]:
        return [[row for side in sides for row in side.rows]]

    def forward(self, states: Tensor, batch: np.ndarray, rng: np.random.Generator) -> Tensor:
        """The loss of the training rows `batch`, whose pooled states are [B, hidden]."""
        vectors = F.normalize(self.projection(states))
        labels = self.train_labels[batch]
        comparisons = self._comparisons(labels, self.train_classes[batch])
        groups = [(group, table) for sides, table in comparisons for group in self.groups(sides, rng)]
        loss = self._sum_over(groups, torch.cat([vectors, F.normalize(self.sums)])) / max(len(comparisons), 1)

        in_or_out = np.hstack([labels, ~labels])
        self.sums += send(in_or_out.T, vectors.device, vectors.dtype) @ vectors.detach()
        self.seen |= in_or_out.any(0)
        return loss

    def _comparisons(self, labels: np.ndarray, classes: np.ndarray) -> list[tuple[list[Side], np.ndarray]]:
        """Each way in which the batch is divided: its sides, and the labels of every possible member."""

        def side(rows: np.ndarray, mean: int) -> Side:
            return Side(np.flatnonzero(rows).tolist(), len(labels) + mean if self.seen[mean] else None)

        own = np.eye(self.classes, dtype=bool)
        table = np.vstack([labels, own, ~own])
        if self.config.multiclass == "direct":
            return [([side(classes == c, c) for c in range(self.classes)], table)]
        return [
            ([side(labels[:, c], c), side(~labels[:, c], self.classes + c)], np.c_[table[:, c], ~table[:, c]])
            for c in np.flatnonzero(labels.any(0)).tolist()
        ]

    def _sum_over(self, groups: list[tuple[list[int], np.ndarray]], vectors: Tensor) -> Tensor:
        """Every group's loss from one batched product, so that their number costs no extra kernels."""
        if not groups:
            return vectors.sum() * 0  # still part of the graph, so that a projection gets its gradient
        members = np.full((len(groups), max(len(group) for group, _ in groups)), _PADDING)
        for padded, (group, _) in zip(members, groups, strict=True):
            padded[: len(group)] = group
        real = members != _PADDING
        labels = (
            np.stack([table[row] for row, (_, table) in zip(members, groups, strict=True)]) & real[..., None]
        )
        identity = np.arange(members.shape[1])[None] if self.copies_are_partners else members
        others = (identity[:, :, None] != identity[:, None]) & real[:, :, None] & real[:, None]
        weights = real / real.sum(1, keepdims=True) if self.config.contrastive_reduction == "mean" else real

        contrast = against_prototypes if self.config.prototypes else against_members
        losses = contrast(
            vectors[send(members, vectors.device)],
            send(labels, vectors.device, vectors.dtype),
            send(others, vectors.device),
            self.config.temperature,
        )
        return (losses * send(weights, vectors.device, vectors.dtype)).sum()

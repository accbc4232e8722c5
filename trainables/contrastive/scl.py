"""The supervised contrastive loss."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from trainables.config import TrialConfig


class Scl(nn.Module):
    def __init__(self, config: TrialConfig) -> None:
        super().__init__()
        self.config = config

    def forward(self, representations: Tensor, labels: Tensor) -> Tensor:
        """The loss of unit vectors [B, hidden] with labels [B]. An anchor without a partner adds 0."""
        others = ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
        partners = (labels[:, None] == labels) & others
        similarity = representations @ representations.T / self.config.temperature
        # Finite, because a lone row would make NaN of -inf.
        log_shares = similarity.masked_fill(~others, torch.finfo(similarity.dtype).min).log_softmax(1)
        losses = -log_shares.where(partners, 0).sum(1) / partners.sum(1).clamp(min=1)
        return losses.mean() if self.config.contrastive_reduction == "mean" else losses.sum()

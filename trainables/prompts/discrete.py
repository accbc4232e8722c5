"""The plain prompt, which most others refine: a fixed template, and label words from the vocabulary."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from trainables.prompts.base import Prompt

if TYPE_CHECKING:
    from trainables.backbone import Backbone
    from trainables.config import TrialConfig
    from trainables.head import Readout
    from trainables.tokens import Layout


class DiscretePrompt(Prompt):
    has_parameters = False

    def __init__(self, backbone: Backbone, layout: Layout, config: TrialConfig) -> None:
        super().__init__(backbone, layout, config)
        # A label word of several tokens is the mean of its pieces: `averaging` is [classes, pieces].
        self.pieces = torch.tensor([i for ids in layout.label_ids for i in ids], device=backbone.device)
        shares = [torch.full((len(ids),), 1 / len(ids)) for ids in layout.label_ids]
        self.averaging = torch.block_diag(*shares).to(backbone.device)

    def label_inputs(self) -> Tensor:
        return self.averaging @ self.backbone.embeddings(self.pieces)

    def label_outputs(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """The output vector and bias of each class, given those of the vocabulary."""
        table = self.backbone.embeddings  # where the two are tied, its look-up gives the sparse gradient
        rows = table(self.pieces) if weight is table.weight and self.backbone.packed else weight[self.pieces]
        return self.averaging @ rows, self.averaging @ bias[self.pieces]

    def logits(self, first: Readout, mask: Readout) -> Tensor:
        return nn.functional.linear(mask.features.float(), *self.label_outputs(mask.weight, mask.bias))

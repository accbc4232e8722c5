"""The plain prompt, which the others refine: a fixed template, and label words from the vocabulary."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from trainables.backbone import Backbone
    from trainables.config import TrialConfig
    from trainables.head import Readout
    from trainables.tokens import Layout


class DiscretePrompt(nn.Module):
    has_parameters = False
    trains_embeddings = False  # whether the word embeddings learn at the prompt's rate, not the backbone's

    def __init__(self, backbone: Backbone, layout: Layout, config: TrialConfig) -> None:
        super().__init__()
        self.backbone = backbone
        self.soft_ids = torch.tensor(layout.soft_ids, dtype=torch.long, device=backbone.device)
        # A label word of several tokens is the mean of its pieces: `averaging` is [classes, pieces].
        self.pieces = torch.tensor([i for ids in layout.label_ids for i in ids], device=backbone.device)
        shares = [torch.full((len(ids),), 1 / len(ids)) for ids in layout.label_ids]
        self.averaging = torch.block_diag(*shares).to(backbone.device)

    def template_vectors(self) -> Tensor | None:
        """Input vectors for the template's soft slots, or None to leave them as words."""
        return None

    def label_inputs(self) -> Tensor:
        """The input vector of each class, which the fluency loss puts at the mask."""
        return self.averaging @ self.backbone.embeddings(self.pieces)

    def label_outputs(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """The output vector and bias of each class, given those of the vocabulary."""
        return self.averaging @ weight[self.pieces], self.averaging @ bias[self.pieces]

    def logits(self, first: Readout, mask: Readout) -> Tensor:
        """Class logits, from the model's output at each row's first token and mask."""
        return nn.functional.linear(mask.features.float(), *self.label_outputs(mask.weight, mask.bias))

"""P-tuning: the template's marked words come from a prompt encoder; label words stay in the vocabulary."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from trainables.prompts.discrete import DiscretePrompt
from trainables.prompts.encoder import PromptEncoder

if TYPE_CHECKING:
    from trainables.backbone import Backbone
    from trainables.config import TrialConfig
    from trainables.tokens import Layout


class PTuningPrompt(DiscretePrompt):
    has_parameters = True
    soft_words = True

    def __init__(self, backbone: Backbone, layout: Layout, config: TrialConfig) -> None:
        super().__init__(backbone, layout, config)
        width = backbone.embeddings.embedding_dim
        self.encoder = PromptEncoder(torch.randn(len(layout.soft_ids), width), units=width, layers=2)

    def template_vectors(self) -> Tensor:
        return self.encoder()

"""Ordinary fine-tuning: a new linear layer on the first token."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor, nn

from trainables.prompts.base import Prompt
from trainables.template import kinds_in

if TYPE_CHECKING:
    from trainables.backbone import Backbone
    from trainables.config import TrialConfig
    from trainables.head import Readout
    from trainables.tokens import Layout


class NoPrompt(Prompt):
    reads_mask = False

    def __init__(self, backbone: Backbone, layout: Layout, config: TrialConfig) -> None:
        super().__init__(backbone, layout, config)
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(backbone.hidden_size, len(config.label_words)))

    @classmethod
    def arrange(cls, template: str) -> str:
        return "{text}{sep}{text2}" if "text2" in kinds_in(template) else "{text}"

    @classmethod
    def ignores_words_of(cls, template: str) -> bool:
        return True

    def logits(self, first: Readout, mask: Readout) -> Tensor:
        return self.head(first.states.float())

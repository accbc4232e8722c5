"""Prompts with virtual tokens, which start as the padding embedding and pass through a prompt encoder."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor

from trainables.prompts.discrete import DiscretePrompt
from trainables.prompts.encoder import PromptEncoder
from trainables.template import kinds_in

if TYPE_CHECKING:
    from trainables.backbone import Backbone
    from trainables.config import TrialConfig
    from trainables.tokens import Layout


class HybridPrompt(DiscretePrompt):
    """Virtual tokens, then the discrete template. A template that has `{virtual}` is used as written."""

    has_parameters = True
    virtual_tokens = True

    def __init__(self, backbone: Backbone, layout: Layout, config: TrialConfig) -> None:
        super().__init__(backbone, layout, config)
        padding = backbone.embeddings.weight[backbone.tokenizer.pad_token_id].detach()
        self.encoder = PromptEncoder(
            padding.repeat(config.virtual_tokens, 1), units=len(padding) // 2, layers=1
        )

    @classmethod
    def arrange(cls, template: str) -> str:
        return template if "virtual" in kinds_in(template) else "{virtual} " + template

    def template_vectors(self) -> Tensor:
        return self.encoder()


class ContinuousPrompt(HybridPrompt):
    """Virtual tokens, the mask and the text, with no words."""

    @classmethod
    def arrange(cls, template: str) -> str:
        if not cls.ignores_words_of(template):
            return template
        return "{virtual} {mask} {text}" + ("{sep}{text2}" if "text2" in kinds_in(template) else "")

    @classmethod
    def ignores_words_of(cls, template: str) -> bool:
        return "virtual" not in kinds_in(template)

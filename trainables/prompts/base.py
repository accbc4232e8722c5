"""What the classifier asks of any prompt."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor, nn

if TYPE_CHECKING:
    from trainables.backbone import Backbone
    from trainables.config import TrialConfig
    from trainables.head import Readout
    from trainables.tokens import Layout


class Prompt(nn.Module):
    reads_mask = True  # whether the classes are label words, which needs a trained masked-LM head
    has_parameters = True
    soft_words = False  # whether the template's marked words become slots for `template_vectors`
    virtual_tokens = False  # whether `{virtual}` does
    trains_embeddings = False  # whether the word embeddings learn at the prompt's rate, not the backbone's

    def __init__(self, backbone: Backbone, layout: Layout, config: TrialConfig) -> None:
        super().__init__()
        self.backbone = backbone

    @classmethod
    def arrange(cls, template: str) -> str:
        """The template that this prompt makes of a task's. Arranging it again changes nothing."""
        return template

    @classmethod
    def ignores_words_of(cls, template: str) -> bool:
        return False

    def template_vectors(self) -> Tensor:
        """The input vector of each slot in the layout, [slots, width]."""
        return self.backbone.embeddings.weight.detach()[:0]

    def label_inputs(self) -> Tensor:
        """The input vector of each class, which the fluency loss puts at the mask."""
        raise NotImplementedError

    def logits(self, first: Readout, mask: Readout) -> Tensor:
        """Class logits, from the model's output at each row's first token and mask."""
        raise NotImplementedError

"""DART: the template's marked words and the label words are free vectors."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from trainables.prompts.discrete import DiscretePrompt

if TYPE_CHECKING:
    from trainables.backbone import Backbone
    from trainables.config import TrialConfig
    from trainables.tokens import Layout


class DartPrompt(DiscretePrompt):
    """Each vector starts as a copy of its word, so before training this equals the discrete prompt."""

    has_parameters = True
    soft_words = True
    trains_embeddings = True

    @torch.no_grad()
    def __init__(self, backbone: Backbone, layout: Layout, config: TrialConfig) -> None:
        super().__init__(backbone, layout, config)
        vectors, biases = super().label_outputs(*backbone.output_layer())
        inputs = super().label_inputs()
        words = torch.tensor(layout.soft_ids, dtype=torch.long, device=backbone.device)
        self.template = nn.Parameter(backbone.embeddings(words))
        self.labels = nn.Parameter(vectors)
        self.label_biases = nn.Parameter(biases)
        # One vector serves as input and output wherever the model itself ties the two.
        self.labels_as_input = self.labels if torch.equal(inputs, vectors) else nn.Parameter(inputs)

    def template_vectors(self) -> Tensor:
        return self.template

    def label_inputs(self) -> Tensor:
        return self.labels_as_input

    def label_outputs(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        return self.labels, self.label_biases

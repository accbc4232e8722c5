"""A stock masked-LM head, run at chosen tokens and stopped before its product with the vocabulary."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


@dataclass(frozen=True)
class Readout:
    """The model's output at K tokens. Their logits would be `features @ weight.T + bias`."""

    states: Tensor  # [K, hidden]: the last layer
    features: Tensor  # [K, width]: after the head's transform
    weight: Tensor  # [vocabulary, width]
    bias: Tensor  # [vocabulary]

    def __getitem__(self, tokens: slice) -> "Readout":
        return Readout(self.states[tokens], self.features[tokens], self.weight, self.bias)


class SkipVocabularyProduct(TorchFunctionMode):
    """Keeps the two factors of the product with the vocabulary, and answers zero in its place.

    What the model then returns as logits is its output bias, wherever it adds that. Catching the operation
    covers heads that have no output layer to hook, such as DeBERTa's and MobileBERT's.
    """

    features: Tensor
    weight: Tensor

    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self._vocabulary = vocabulary

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (F.linear, torch.matmul, Tensor.matmul):
            features, weight, *bias = args
            weight = weight if func is F.linear else weight.T
            if len(weight) == self._vocabulary:
                self.features, self.weight = features.squeeze(0), weight
                zero = weight.new_zeros(1, 1, self._vocabulary)
                return zero + bias[0] if bias and bias[0] is not None else zero
        return func(*args, **(kwargs or {}))

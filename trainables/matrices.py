"""Weight matrices that train in fp32 and multiply in 16 bits, without a cast of each on every pass."""

import copy
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainables.device import best_precision

_CPU_HAS_BF16 = best_precision(torch.device("cpu")) == "bf16"


@dataclass(frozen=True)
class Rounded:
    """A 16-bit copy of weights. Each backward pass overwrites `gradient`."""

    values: Tensor
    gradient: Tensor


class Matrices:
    """Weights that lie end to end in `block`, so that one operation reaches them all."""

    def __init__(self, weights: list[nn.Parameter], block: Tensor) -> None:
        self.weights, self.block = weights, block
        self.rounded: Rounded | None = None

    def round_to(self, dtype: torch.dtype) -> list[Rounded]:
        """Bring the copy up to date, and return each weight's part. It stays at its address, for graphs."""
        if self.rounded is None or self.rounded.values.dtype != dtype:
            self.rounded = Rounded(*(torch.empty_like(self.block, dtype=dtype) for _ in range(2)))
        values, gradient = self.rounded.values.copy_(self.block), self.rounded.gradient.zero_()
        return list(map(Rounded, _parts(values, self.weights), _parts(gradient, self.weights)))

    @cached_property
    def moments(self) -> tuple[Tensor, Tensor]:
        """Room for AdamW's state. Kept between trials: a heap seldom has such a block free twice."""
        return torch.empty_like(self.block), torch.empty_like(self.block)

    def drop_gradient(self) -> None:
        if self.rounded:
            self.rounded.gradient.zero_()


class Linear(nn.Linear):
    rounded: Rounded | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias, self.rounded)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None, rounded: Rounded | None) -> Tensor:
    if rounded is None or not torch.is_autocast_enabled(inputs.device.type):
        return F.linear(inputs, weight, bias)
    return _RoundedProduct.apply(inputs.to(rounded.values.dtype), weight, bias, rounded)


def working_copy(pretrained: Any, device: torch.device) -> tuple[Any, Matrices]:
    """A copy of a model that uses each linear layer once in a pass, with their weights in one block."""
    names = [
        name
        for name, module in pretrained.named_modules()
        if type(module) is nn.Linear and module is not pretrained.get_output_embeddings()
    ]
    originals = [pretrained.get_submodule(name).weight for name in names]
    block = torch.cat([weight.detach().flatten() for weight in originals]).to(device)
    weights = [nn.Parameter(part) for part in _parts(block, originals)]
    model = copy.deepcopy(pretrained, dict(zip(map(id, originals), weights, strict=True))).to(device)
    for name in names:
        model.get_submodule(name).__class__ = Linear
    return model, Matrices(weights, block)


def _parts(block: Tensor, like: list[nn.Parameter]) -> list[Tensor]:
    pieces = block.split([math.prod(weight.shape) for weight in like])
    # `data`, so that autograd does not take a write to one part for a change of all the others.
    return [piece.view(weight.shape).data for piece, weight in zip(pieces, like, strict=True)]


class _RoundedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, rounded: Rounded) -> Tensor:
        ctx.rounded = rounded
        if ctx.needs_input_grad[1]:
            ctx.save_for_backward(inputs)
        bias = None if bias is None else bias.to(inputs.dtype)
        if inputs.is_cpu and inputs.dtype == torch.bfloat16 and _CPU_HAS_BF16:
            # Adds the bias within the product. F.linear first fills the output with it, a tenth slower.
            return torch.ops.mkldnn._linear_pointwise(inputs, rounded.values, bias, "none", [], "")
        return F.linear(inputs, rounded.values, bias)

    @staticmethod
    def backward(ctx: Any, outputs: Tensor) -> tuple[Tensor | None, ...]:
        for_inputs, for_weight, for_bias, _ = ctx.needs_input_grad
        rows = outputs.flatten(0, -2)
        if for_weight:
            torch.mm(rows.T, ctx.saved_tensors[0].flatten(0, -2), out=ctx.rounded.gradient)
        return (
            outputs @ ctx.rounded.values if for_inputs else None,
            None,
            rows.sum(0) if for_bias else None,
            None,
        )

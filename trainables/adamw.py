"""Fused AdamW over weights whose gradients are in fp32, or in 16 bits beside a rounded copy."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from trainables.matrices import Matrices

# On a CPU a stretch stays in the cache from widening its gradient to rounding its weights, so each byte
# comes from memory once. On a GPU the length only bounds the scratch space.
_STRETCH = {"cpu": 1 << 20, "cuda": 1 << 26}


@dataclass(frozen=True)
class Update:
    """What all groups share in one update. The tensors stay on the device, so the host never waits."""

    number: Tensor  # counting from 1
    decline: float  # the share of the peak rate
    divisor: Tensor  # of the gradients, for clipping and loss scaling
    skip: Tensor | None  # 1 after an overflow


class Group:
    """Weights with one peak rate and decay, whose gradients autograd leaves in `grad`."""

    def __init__(self, weights: list[Tensor], rate: float, decay: float) -> None:
        self.weights, self.rate, self.decay = weights, rate, decay
        self.means = [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]

    def collect(self) -> None:
        """Called after each backward pass."""

    def norm(self) -> Tensor:
        gradients = [weight.grad for weight in self.weights if weight.grad is not None]
        return torch.nn.utils.get_total_norm(gradients) if gradients else self.weights[0].new_zeros(())

    def apply(self, update: Update) -> None:
        """Use up the gradients."""
        states = zip(self.weights, self.means, self.squares, strict=True)
        if reached := [(w, w.grad, mean, square) for w, mean, square in states if w.grad is not None]:
            self._adamw(update, *map(list, zip(*reached, strict=True)))
        for weight in self.weights:
            weight.grad = None

    def _adamw(self, update: Update, *tensors: list[Tensor]) -> None:
        """The kernel behind torch.optim.AdamW, whose wrapper would take as long as a stretch does."""
        torch._fused_adamw_(  # type: ignore[call-overload]
            *tensors,
            [],
            [update.number] * len(tensors[0]),
            lr=self.rate * update.decline,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self.decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
            grad_scale=update.divisor,
            found_inf=update.skip,
        )


class RoundedGroup(Group):
    """Matrices with a 16-bit copy, which each update renews."""

    def __init__(self, matrices: Matrices, rate: float, decay: float, accumulates: bool) -> None:
        super().__init__([], rate, decay)
        assert matrices.rounded
        self._rounded, block = matrices.rounded, matrices.block
        self._sum = torch.zeros_like(block) if accumulates else None
        self._gradient = self._rounded.gradient if self._sum is None else self._sum
        length = min(_STRETCH[block.device.type], len(block))
        wholes = block, self._gradient, *(moment.zero_() for moment in matrices.moments), self._rounded.values
        self._stretches = list(zip(*(whole.split(length) for whole in wholes), strict=True))
        self._scratch = block.new_empty(length)

    def collect(self) -> None:
        if self._sum is not None:
            self._sum += self._rounded.gradient

    def norm(self) -> Tensor:
        # By rows, since a CPU is slow to widen as it sums, and one norm in 16 bits would be coarse.
        rows = self._gradient.view(-1, math.gcd(len(self._gradient), 4096))
        return torch.linalg.vector_norm(torch.linalg.vector_norm(rows, dim=1).float())

    def apply(self, update: Update) -> None:
        for weights, gradient, means, squares, rounded in self._stretches:
            self._adamw(
                update, [weights], [self._scratch[: len(weights)].copy_(gradient)], [means], [squares]
            )
            rounded.copy_(weights)
        if self._sum is not None:
            self._sum.zero_()


class OutputGroup(RoundedGroup):
    """The vocabulary's output vectors. Label words and a tied input table add a gradient in `grad`."""

    def __init__(self, matrices: Matrices, rate: float, decay: float, accumulates: bool) -> None:
        super().__init__(matrices, rate, decay, accumulates)
        [self._table] = matrices.weights

    def collect(self) -> None:
        super().collect()
        own, self._table.grad = self._table.grad, None
        if own is not None:
            add_gradient(self._gradient.view_as(own), own)
        if self._sum is not None:
            self._rounded.gradient.zero_()

    def apply(self, update: Update) -> None:
        super().apply(update)
        self._rounded.gradient.zero_()  # a batch with no token to hide would not overwrite it


def add_gradient(total: Tensor, gradient: Tensor) -> Tensor:
    if not gradient.is_sparse:
        return total.add_(gradient)
    # Not coalesced first, which would make the host wait for a GPU.
    return total.index_add_(0, gradient._indices()[0], gradient._values().to(total.dtype))

"""The least that a step could take: its matrix products and one AdamW pass, at this device's own rates."""

from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np
import torch

from benchmarks.timing import seconds
from trainables.device import DTYPES

_WEIGHTS = 1 << 25  # too many for any cache


@dataclass(frozen=True)
class Rates:
    flops: float  # a second
    weights: float  # that fused AdamW updates in a second

    @classmethod
    def measure(cls, device: torch.device, precision: str) -> "Rates":
        side = 8192 if device.type == "cuda" else 1024
        square = torch.randn(side, side, device=device).to(DTYPES[precision])
        weight = torch.randn(_WEIGHTS, device=device, requires_grad=True)
        weight.grad = torch.randn_like(weight)
        adamw = torch.optim.AdamW([weight], fused=True)
        product = median(seconds(torch.mm, square, square.T) for _ in range(50))
        return cls(2 * side**3 / product, _WEIGHTS / median(seconds(adamw.step) for _ in range(10)))


def floor_seconds(rates: Rates, shape: Any, lengths: list[int], mask_rate: float, trains: bool) -> float:
    """For rows of these lengths, with a fluency copy of each if `mask_rate` is above 0.

    It counts no padding and no prompt encoder, and of the last layer only the keys and values.
    """
    hidden, layers, rows = shape.hidden_size, shape.num_hidden_layers, np.array(lengths)
    layer, table = 4 * hidden**2 + 2 * hidden * shape.intermediate_size, shape.vocab_size * hidden
    products = (layers - 1) * (rows * layer + 2 * rows**2 * hidden).sum() + 2 * hidden**2 * rows.sum()
    if mask_rate:
        products = 2 * products + mask_rate * rows.sum() * table
    if not trains:
        return 2 * products / rates.flops
    return 6 * products / rates.flops + (layers * layer + bool(mask_rate) * table) / rates.weights

"""Dropout that is not bound by the CPU's random number generator."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_LEVELS = 2**16


def dropout(values: Tensor, rate: float) -> Tensor:
    """On a CPU torch draws 64 bits for each element, serially. Here four elements share one draw."""
    if values.device.type != "cpu" or not 0 < rate < 1:
        return F.dropout(values, rate)
    count, dropped = values.numel(), min(round(rate * _LEVELS), _LEVELS - 1)
    draws = torch.empty((count + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    kept = draws.view(torch.int16)[:count].view(values.shape) >= dropped - _LEVELS // 2
    # Through uint8, whose conversion is vectorised. The scale comes last: in a bf16 mask it would be rounded.
    return values * kept.view(torch.uint8).to(values.dtype) * (_LEVELS / (_LEVELS - dropped))


class Dropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.p) if self.training else values


def use_fast_dropout(model: nn.Module) -> None:
    for name, module in list(model.named_modules()):
        if type(module) is nn.Dropout:
            model.set_submodule(name, Dropout(module.p).train(module.training))

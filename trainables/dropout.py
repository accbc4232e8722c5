"""Dropout that is not bound by the CPU's random number generator."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

_LEVELS = 2**16


def dropout(values: Tensor, rate: float) -> Tensor:
    """On a CPU torch draws 64 bits for each element. Here it seeds a faster generator, which draws 16."""
    if values.device.type != "cpu" or not 0 < rate < 1:
        return F.dropout(values, rate)
    count, dropped = values.numel(), min(round(rate * _LEVELS), _LEVELS - 1)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw((count + 3) // 4)
    kept = torch.from_numpy(bits.view(np.uint16)[:count] >= dropped).view(values.shape)
    # Through uint8, whose conversion is vectorised. The scale comes last: in a bf16 mask it would be rounded.
    return values * kept.view(torch.uint8).to(values.dtype) * (_LEVELS / (_LEVELS - dropped))


class Dropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.p) if self.training else values


def use_fast_dropout(model: nn.Module) -> None:
    for name, module in list(model.named_modules()):
        if type(module) is nn.Dropout:
            model.set_submodule(name, Dropout(module.p).train(module.training))

"""A stand-in for CUDA graphs on a CPU, with their constraints.

It records the operations of one forward and one backward pass, and replays just those on the same tensors.
So Python code does not run again, a value read on the host is baked in, and outputs share their buffers.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# On a GPU each of these makes the host wait, or copies from it.
_READS = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "equal", "coalesce", "_coalesce"}


class NoHostReads(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        by_mask = name.startswith("index") and any(
            getattr(leaf, "dtype", None) == torch.bool for leaf in tree_leaves(args[1])
        )
        assert name not in _READS and not by_mask, f"{operation} needs the host"
        return operation(*args, **kwargs or {})


class Tape(NoHostReads):
    def __init__(self):
        super().__init__()
        self._calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation.overloadpacket.__name__ != "lift_fresh", "a tensor was made from host data"
        result = super().__torch_dispatch__(operation, types, args, kwargs)
        if not operation.is_view:
            self._calls.append((operation, args, kwargs or {}, result))
        return result

    def replay(self):
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            for operation, args, kwargs, result in self._calls:
                for old, new in zip(
                    tree_leaves(result), tree_leaves(operation(*args, **kwargs)), strict=True
                ):
                    if torch.is_tensor(old) and old is not new:
                        old.data.copy_(new)


def capture(function, samples):
    """What torch.cuda.make_graphed_callables does."""
    assert not (torch.is_autocast_enabled("cpu") and torch.is_autocast_cache_enabled())
    with Tape() as forward:
        outputs = function(*samples)
    differentiable = [output for output in outputs if output.requires_grad]
    seeds = [torch.full_like(output, torch.nan) for output in differentiable]  # torch leaves them unset
    with Tape() as backward:
        found = torch.autograd.grad(
            differentiable, [s for s in samples if s.requires_grad], seeds, allow_unused=True
        )
    remaining = iter(found)
    gradients = [next(remaining) if sample.requires_grad else None for sample in samples]

    class Replay(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            for sample, given in zip(samples, inputs, strict=True):
                assert sample.shape == given.shape
                if sample.data_ptr() != given.data_ptr():
                    sample.data.copy_(given)
            forward.replay()
            return tuple(output.detach() for output in outputs)

        @staticmethod
        def backward(ctx, *incoming):
            wanted = [given for given, output in zip(incoming, outputs, strict=True) if output.requires_grad]
            for seed, given in zip(seeds, wanted, strict=True):
                seed.copy_(given)
            backward.replay()
            return tuple(None if gradient is None else gradient.detach() for gradient in gradients)

    return Replay.apply

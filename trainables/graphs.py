"""A model's forward and backward pass as CUDA graphs, one pair for each of a few token counts.

The graphs start at the embedded tokens and end before the vocabulary, so they are the same for every prompt
and loss, and a worker captures each once for all its trials.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainables.attention import ByLength, OneRow
from trainables.batch import Batch, pack
from trainables.errors import first_line
from trainables.head import Readout
from trainables.tokens import NO_SLOT, TokenRow

if TYPE_CHECKING:
    from trainables.encoder import PackedEncoder

# A longer batch runs eagerly: its products outlast their launches, and one row would waste too many scores.
TOKEN_COUNTS = (128, 256, 384, 512, 768, 1024, 1536, 2048)
_TOLERANCE = 0.3  # of the relative error. Rounding to 16 bits gives hundredths; a stale buffer about 1.

Capture = Callable[[Callable[..., Any], tuple[Tensor, ...]], Callable[..., Any]]


def cuda_capture() -> Capture:
    # One pool of memory serves all graphs, since each pass ends before the next begins.
    pool = torch.cuda.graph_pool_handle()

    def capture(function: Callable[..., Any], samples: tuple[Tensor, ...]) -> Any:
        with torch.cuda.stream(torch.cuda.current_stream()):  # a failed capture would leave its own current
            return torch.cuda.make_graphed_callables(function, samples, allow_unused_input=True, pool=pool)

    return capture


class Graphs:
    def __init__(self, encoder: PackedEncoder, capture: Capture) -> None:
        self.refusal: str | None = None  # why every step is eager
        self._encoder, self._capture = encoder, capture
        self._graphs: dict[tuple, Callable[..., Any]] = {}
        self._weights = encoder.weights_in_use()
        self._checked: set[bool] = set()  # with a frozen model, and with one that trains

    def read(self, embedded: Tensor, batch: Batch, at: Tensor) -> Readout | None:
        """None if this pass has to be eager."""
        if self.refusal or len(embedded) > TOKEN_COUNTS[-1]:
            return None
        try:
            return self._replay(embedded, batch, at)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # a driver or an operation that cannot be captured
            self.refusal = f"capture failed: {first_line(error)}"
            self._encoder.matrices.drop_gradient()  # warming up leaves garbage there
            return None

    def check(self, embeddings: nn.Embedding) -> None:
        """Once, compare a graph with the eager pass. Call it without dropout, and before any gradient."""
        trains = embeddings.weight.requires_grad
        if trains not in self._checked and not self.refusal:
            self._compare(embeddings)
        self._checked.add(trains)

    def _compare(self, embeddings: nn.Embedding) -> None:
        rng, device = np.random.default_rng(0), embeddings.weight.device
        for lengths in ([30, 7, 19], [5, 41]):  # a graph that ignored its inputs would pass on one batch
            ids = [rng.integers(embeddings.num_embeddings, size=length) for length in lengths]
            batch = pack([TokenRow(i, np.full_like(i, NO_SLOT), 0 * i, i[:0], 1) for i in ids], device)
            embedded = embeddings(batch.ids).detach().requires_grad_()
            packing = ByLength(batch.lengths, self._encoder.heads, device)
            eager = self._encoder(embedded, batch.positions, batch.segments, packing, batch.masks)
            expected = self._outcome(eager, embedded)
            if (replayed := self.read(embedded, batch, batch.masks)) is None:
                return
            for ours, theirs in zip(self._outcome(replayed, embedded), expected, strict=True):
                if not (ours - theirs).norm() <= _TOLERANCE * theirs.norm():
                    self.refusal = "a graph disagreed with the eager step"
                    return

    def _outcome(self, readout: Readout, embedded: Tensor) -> list[Tensor]:
        """The features, and samples of the gradients that they give the input, weights and 16-bit copies."""
        features, matrices = readout.features.float(), self._encoder.matrices
        direction = torch.arange(features.numel(), device=features.device).view_as(features).sin() / 8
        trained = [weight for weight in self._weights.values() if weight.requires_grad]
        loss = (features * direction).sum() + readout.bias.sum()
        to_input, *to_weights = torch.autograd.grad(loss, [embedded, *trained], allow_unused=True)
        outcome = [features.detach().clone(), to_input.clone()]
        if trained:
            outcome.append(torch.cat([each.flatten()[:1024] for each in to_weights if each is not None]))
        if matrices.rounded:
            outcome.append(matrices.rounded.gradient[::101].float())
        matrices.drop_gradient()
        return outcome

    def _replay(self, embedded: Tensor, batch: Batch, at: Tensor) -> Readout:
        encoder, weights = self._encoder, list(self._weights.values())
        size = next(count for count in TOKEN_COUNTS if count >= len(embedded))
        padding = 0, size - len(embedded)
        inputs = (
            F.pad(embedded, (0, 0, *padding)),
            F.pad(batch.positions, padding),
            F.pad(batch.segments, padding),
            F.pad(batch.rows, padding, value=-1),  # the padding is a row of its own
        )
        device = embedded.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        key = size, dtype, encoder.model.training, weights[0].requires_grad
        if key not in self._graphs:
            self._graphs[key] = self._captured(inputs)
        for weight in weights:
            if weight.grad is not None:  # it may be a graph's own buffer, which the replay overwrites
                weight.grad = weight.grad.clone()
        states, features, bias = self._graphs[key](*inputs, *weights)
        return Readout(states[at], features[at], encoder.model.get_output_embeddings().weight, bias)

    def _captured(self, inputs: tuple[Tensor, ...]) -> Callable[..., Any]:
        def run(embedded: Tensor, positions: Tensor, segments: Tensor, rows: Tensor, *weights: Tensor) -> Any:
            arguments = embedded, positions, segments, OneRow(rows, positions)
            named = dict(zip(self._weights, weights, strict=True))
            readout = torch.func.functional_call(self._encoder, named, arguments)
            return readout.states, readout.features, readout.bias

        # New leaves on the same memory: the weights' own may tie autograd to a stream that is not captured.
        samples = tuple(
            tensor.detach().requires_grad_(tensor.requires_grad)
            for tensor in (*inputs, *self._weights.values())
        )
        device = inputs[0].device
        # Warming up draws random numbers, and only the first trial of a worker would see that.
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            return self._capture(run, samples)

"""A stock transformers masked LM, driven without padding and read only where it is needed."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from transformers import AutoModelForMaskedLM, AutoTokenizer, PreTrainedModel
from transformers.modeling_layers import GradientCheckpointingLayer

from trainables.architectures import can_pack
from trainables.attention import ByLength
from trainables.batch import Batch, pack
from trainables.dropout import use_fast_dropout
from trainables.encoder import PackedEncoder, read_padded, with_vectors
from trainables.errors import InputError, first_line
from trainables.graphs import Capture, Graphs
from trainables.head import Readout
from trainables.matrices import Linear, Matrices, Rounded, linear
from trainables.tokens import NO_SLOT, TokenRow


class Backbone:
    """A working copy of a pretrained model, which many trials use in turn."""

    def __init__(
        self, pretrained: PreTrainedModel, tokenizer: Any, device: torch.device, has_head: bool = True
    ) -> None:
        # Never written to, so a checkpoint's memory map stays shared between workers.
        self.pretrained = pretrained.eval()
        self.tokenizer = tokenizer
        self.device = device
        self.has_head = has_head
        self.packed = can_pack(pretrained)
        self.graphs: Graphs | None = None
        self._recomputes = False
        # The weights that have a 16-bit copy for the present trial.
        self.rounded_layers: Matrices | None = None
        self.rounded_output: Matrices | None = None
        self._output_copy: Rounded | None = None

    @classmethod
    def load(cls, folder: str, device: torch.device) -> "Backbone":
        showed_bars = transformers.logging.is_progress_bar_enabled()
        transformers.logging.disable_progress_bar()
        try:
            tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            model, report = AutoModelForMaskedLM.from_pretrained(
                folder, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
            )
        except Exception as error:  # each file format's reader raises its own kind
            raise InputError(f"It does not load as a masked language model: {first_line(error)}") from error
        finally:
            if showed_bars:
                transformers.logging.enable_progress_bar()
        if model.config.is_encoder_decoder or tokenizer.mask_token_id is None:
            raise InputError("It is not an encoder with a mask token.")
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise InputError("Its tokenizer files are missing.")
        missing = sorted(report["missing_keys"])
        for name in missing:
            if name.startswith(f"{model.base_model_prefix}.") and "pooler" not in name:
                raise InputError(f"Its weights lack {name}.")
        return cls(model, tokenizer, device, has_head=all("pooler" in name for name in missing))

    @cached_property
    def model(self) -> Any:
        """Made on first use: checking a prompt needs no copy of the weights."""
        model = self._encoder.model if self._encoder else copy.deepcopy(self.pretrained).to(self.device)
        use_fast_dropout(model)
        return model

    @cached_property
    def _encoder(self) -> PackedEncoder | None:
        return PackedEncoder(self.pretrained, self.device) if self.packed else None

    @cached_property
    def _output(self) -> Matrices:
        table = self.model.get_output_embeddings().weight
        return Matrices([table], table.detach().view(-1))

    @property
    def hidden_size(self) -> int:
        return self.model.config.hidden_size

    @property
    def embeddings(self) -> Any:
        return self.model.get_input_embeddings()

    @property
    def max_length(self) -> int:
        """The longest row that the model has positions for."""
        model = self.pretrained
        positions = getattr(model.config, "max_position_embeddings", self.tokenizer.model_max_length)
        # RoBERTa's kin keep the positions up to the padding id unused.
        table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
        unused = getattr(table, "padding_idx", None)
        return positions if unused is None else positions - unused - 1

    def reset(self) -> None:
        """Undo all training."""
        self.model.load_state_dict(self.pretrained.state_dict())
        self.model.zero_grad()

    def round_weights(self, dtype: torch.dtype, output_too: bool) -> None:
        """Make or renew the copies that products under autocast use."""
        self.rounded_layers = self.rounded_output = self._output_copy = None
        if not self._encoder or dtype == torch.float32:
            return
        self.rounded_layers = matrices = self._encoder.matrices
        layers = (module for module in self.model.modules() if isinstance(module, Linear))
        for layer, rounded in zip(layers, matrices.round_to(dtype), strict=True):
            layer.rounded = rounded
        if output_too:
            self.rounded_output = self._output
            [self._output_copy] = self.rounded_output.round_to(dtype)

    def use_graphs(self, capture: Capture) -> None:
        """From now on, replay each training pass that a graph can hold."""
        self.graphs = Graphs(self._encoder, capture) if self._encoder else None

    def recompute_activations(self, wanted: bool) -> None:
        """Activation checkpointing: the same result from less memory, for one more forward pass."""
        if wanted == self._recomputes or not self.model.supports_gradient_checkpointing:
            return
        if wanted:
            self.model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
            self.model.disable_input_require_grads()
            layers = [each for each in self.model.modules() if isinstance(each, GradientCheckpointingLayer)]
            for layer in layers[-1:]:  # by the time it ran again, the hook that narrows it would be gone
                layer.gradient_checkpointing = False
        else:
            self.model.gradient_checkpointing_disable()
        self._recomputes = wanted

    def read(self, batch: Batch, at: Tensor, vectors: Tensor | None = None) -> Readout:
        """Run the model, with `vectors` in the batch's soft slots, and read it at the tokens `at`."""
        if not self._encoder:
            return read_padded(self.model, batch, at, vectors, self.tokenizer.pad_token_id)
        embedded = with_vectors(self.embeddings(batch.ids), (batch.soft_at,), batch, vectors)
        replays = self.model.training and embedded.requires_grad and not self._recomputes
        if self.graphs and replays and (readout := self.graphs.read(embedded, batch, at)):
            return readout
        packing = ByLength(batch.lengths, self._encoder.heads, self.device)
        return self._encoder(embedded, batch.positions, batch.segments, packing, at)

    def vocabulary_logits(self, readout: Readout) -> Tensor:
        return linear(readout.features, readout.weight, readout.bias, self._output_copy)

    def output_layer(self) -> tuple[Tensor, Tensor]:
        """The weight and bias that turn the head's features into logits."""
        batch = pack([self._sample_row("x")], self.device)
        with torch.no_grad():
            readout = self.read(batch, batch.masks)
        return readout.weight, readout.bias

    def check_against_stock(self) -> None:
        """Refuse an architecture for which `read` does not give the stock model's own logits."""
        rows = [self._sample_row("It was a long and sunny day"), self._sample_row("Rain")]
        batch = pack(rows, self.device)
        stock_inputs = self.tokenizer.pad(
            {"input_ids": [row.ids.tolist() for row in rows]}, padding_side="right"
        )
        try:
            with torch.no_grad():
                stock = self.pretrained(**stock_inputs.convert_to_tensors("pt")).logits
                expected = stock[range(len(rows)), [row.mask_at for row in rows]]
                actual = self.vocabulary_logits(self.read(batch, batch.masks)).cpu()
            torch.testing.assert_close(actual, expected, atol=1e-2, rtol=1e-2)
        except Exception as error:
            kind = self.model.config.model_type
            raise InputError(f"Its architecture, {kind}, is not supported: {first_line(error)}") from error

    def _sample_row(self, text: str) -> TokenRow:
        ids = np.array(self.tokenizer(f"{text} {self.tokenizer.mask_token}")["input_ids"])
        mask_at = ids.tolist().index(self.tokenizer.mask_token_id)
        return TokenRow(ids, np.full_like(ids, NO_SLOT), np.zeros_like(ids), np.arange(1, mask_at), mask_at)

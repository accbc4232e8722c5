"""A stock transformers masked LM, driven without padding and read only where it is needed."""

import copy
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModelForMaskedLM, AutoTokenizer, PreTrainedModel

from trainables import attention
from trainables.batch import Batch, pack
from trainables.dropout import use_fast_dropout
from trainables.errors import InputError, first_line
from trainables.head import Readout, SkipVocabularyProduct
from trainables.tokens import NO_SLOT, TokenRow


class Backbone:
    """A working copy of a pretrained model, which many trials use in turn."""

    def __init__(
        self, pretrained: PreTrainedModel, tokenizer: Any, device: torch.device, has_head: bool = True
    ) -> None:
        # Never written to, so a checkpoint's memory map stays shared between workers.
        self.pretrained = pretrained.eval()
        self.model = copy.deepcopy(pretrained).to(device)
        self.tokenizer = tokenizer
        self.device = device
        self.has_head = has_head
        self.packed = attention.can_pack(pretrained)
        if self.packed:
            attention.use_packed_attention(self.model)
            # A dense gradient would fill a whole table with zeros. Padding is never looked up.
            self.embeddings.sparse, self.embeddings.padding_idx = True, None
        use_fast_dropout(self.model)

    @classmethod
    def load(cls, folder: str, device: torch.device) -> "Backbone":
        try:
            tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            model, report = AutoModelForMaskedLM.from_pretrained(
                folder, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
            )
        except Exception as error:  # each file format's reader raises its own kind
            raise InputError(f"It does not load as a masked language model: {first_line(error)}") from error
        if model.config.is_encoder_decoder or tokenizer.mask_token_id is None:
            raise InputError("It is not an encoder with a mask token.")
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise InputError("Its tokenizer files are missing.")
        missing = sorted(report["missing_keys"])
        for name in missing:
            if name.startswith(f"{model.base_model_prefix}.") and "pooler" not in name:
                raise InputError(f"Its weights lack {name}.")
        return cls(model, tokenizer, device, has_head=all("pooler" in name for name in missing))

    @property
    def hidden_size(self) -> int:
        return self.model.config.hidden_size

    @property
    def embeddings(self) -> Any:
        return self.model.get_input_embeddings()

    @property
    def max_length(self) -> int:
        """The longest row that the model has positions for."""
        positions = getattr(self.model.config, "max_position_embeddings", self.tokenizer.model_max_length)
        # RoBERTa's kin keep the positions up to the padding id unused.
        table = getattr(getattr(self.model.base_model, "embeddings", None), "position_embeddings", None)
        unused = getattr(table, "padding_idx", None)
        return positions if unused is None else positions - unused - 1

    def reset(self) -> None:
        """Undo all training."""
        self.model.load_state_dict(self.pretrained.state_dict())
        self.model.zero_grad()

    def read(self, batch: Batch, at: Tensor, vectors: Tensor | None = None) -> Readout:
        """Run the model, with `vectors` in the batch's soft slots, and read it at the tokens `at`."""
        if self.packed:
            positions = batch.positions + attention.first_position(self.model)
            inputs = {"input_ids": batch.ids[None], "position_ids": positions[None], "packed": batch}
            layout = torch.arange(len(batch.ids), device=self.device)[None]
            places = torch.zeros_like(batch.positions), layout[0]
        else:
            layout = batch.grid
            ids = batch.ids[layout].masked_fill(~batch.real, self.tokenizer.pad_token_id)
            inputs = {"input_ids": ids, "attention_mask": batch.real.long()}
            places = batch.cells // ids.shape[1], batch.positions
        if batch.segments is not None and getattr(self.model.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = batch.segments[layout]

        def place(tokens: Tensor) -> tuple[Tensor, Tensor]:
            return places[0][tokens], places[1][tokens]

        def insert_vectors(module: nn.Module, args: Any, embedded: Tensor) -> Tensor:
            if vectors is None or not len(batch.soft_at):
                return embedded
            return embedded.index_put(place(batch.soft_at), vectors[batch.soft_slots].to(embedded.dtype))

        def narrow(states: Tensor) -> Tensor:
            return states[place(at)].unsqueeze(0)

        def enter_head(module: nn.Module, args: Any, output: Any) -> None:
            if not self.packed:
                output.last_hidden_state = narrow(output.last_hidden_state)
            states.append(output.last_hidden_state.squeeze(0))
            hooks.enter_context(product)  # only now: it would slow down every operation of the encoder

        states: list[Tensor] = []
        product = SkipVocabularyProduct(self.model.config.vocab_size)
        with ExitStack() as hooks:
            hooks.enter_context(self.embeddings.register_forward_hook(insert_vectors))
            hooks.enter_context(self.model.base_model.register_forward_hook(enter_head))
            if self.packed:
                last = attention.last_mixing_module(self.model)
                hooks.enter_context(last.register_forward_hook(lambda module, args, output: narrow(output)))
            bias = self.model(**inputs).logits.flatten()
        return Readout(states[0], product.features, product.weight, bias)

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
                actual = self.read(batch, batch.masks).vocabulary_logits().cpu()
            torch.testing.assert_close(actual, expected, atol=1e-2, rtol=1e-2)
        except Exception as error:
            kind = self.model.config.model_type
            raise InputError(f"Its architecture, {kind}, is not supported: {first_line(error)}") from error

    def _sample_row(self, text: str) -> TokenRow:
        ids = np.array(self.tokenizer(f"{text} {self.tokenizer.mask_token}")["input_ids"])
        mask_at = ids.tolist().index(self.tokenizer.mask_token_id)
        return TokenRow(ids, np.full_like(ids, NO_SLOT), np.zeros_like(ids), np.arange(1, mask_at), mask_at)

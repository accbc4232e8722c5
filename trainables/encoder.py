"""A stock masked LM, run on a batch and read at chosen tokens."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from trainables import architectures
from trainables.attention import Packing, use_packed_attention
from trainables.batch import Batch
from trainables.head import Readout, SkipVocabularyProduct
from trainables.matrices import working_copy


class PackedEncoder(nn.Module):
    """Takes the rows end to end."""

    def __init__(self, pretrained: Any, device: torch.device) -> None:
        super().__init__()
        self.model, self.matrices = working_copy(pretrained, device)
        self.heads: int = pretrained.config.num_attention_heads
        use_packed_attention(self.model)
        # A dense gradient would fill a whole table with zeros. Padding is never looked up.
        table = self.model.get_input_embeddings()
        table.sparse, table.padding_idx = True, None

    def forward(
        self,
        embedded: Tensor,
        positions: Tensor,
        segments: Tensor,
        packing: Packing,
        at: Tensor | None = None,
    ) -> Readout:
        """Read at the tokens `at`, or at all."""
        model = self.model
        inputs = {
            "inputs_embeds": embedded[None],
            "position_ids": positions[None] + architectures.first_position(model),
            "packing": packing,
            **_segment_ids(model, segments[None]),
        }
        if at is None:
            return _read(model, inputs)
        with architectures.module_after_mixing(model).register_forward_pre_hook(
            lambda module, args: tuple(states.index_select(1, at) for states in args)
        ):
            return _read(model, inputs)

    def weights_in_use(self) -> dict[str, nn.Parameter]:
        """All but the two that have a row for each word, which `forward` does not use."""
        tables = {self.model.get_input_embeddings().weight, self.model.get_output_embeddings().weight}
        return {name: weight for name, weight in self.named_parameters() if weight not in tables}


def read_padded(model: Any, batch: Batch, at: Tensor, vectors: Tensor | None, padding: int) -> Readout:
    """For an architecture that is not known to take packed rows."""

    def grid(values: Tensor, fill: int = 0) -> Tensor:
        return pad_sequence(list(values.split(batch.lengths.tolist())), True, fill)

    def place(tokens: Tensor) -> tuple[Tensor, Tensor]:
        return batch.rows[tokens], batch.positions[tokens]

    def insert_vectors(module: nn.Module, args: Any, embedded: Tensor) -> Tensor:
        return with_vectors(embedded, place(batch.soft_at), batch, vectors)

    inputs = {
        "input_ids": grid(batch.ids, padding),
        "attention_mask": grid(torch.ones_like(batch.ids)),
        **_segment_ids(model, grid(batch.segments)),
    }
    with model.get_input_embeddings().register_forward_hook(insert_vectors):
        return _read(model, inputs, narrow=lambda states: states[place(at)][None])


def with_vectors(
    embedded: Tensor, places: tuple[Tensor, ...], batch: Batch, vectors: Tensor | None
) -> Tensor:
    if vectors is None or not len(batch.soft_at):
        return embedded
    return embedded.index_put(places, vectors[batch.soft_slots].to(embedded.dtype))


def _segment_ids(model: Any, segments: Tensor) -> dict[str, Tensor]:
    return {"token_type_ids": segments} if getattr(model.config, "type_vocab_size", 0) > 1 else {}


def _read(model: Any, inputs: dict[str, Any], narrow: Callable[[Tensor], Tensor] | None = None) -> Readout:
    def enter_head(module: nn.Module, args: Any, output: Any) -> None:
        if narrow:
            output.last_hidden_state = narrow(output.last_hidden_state)
        states.append(output.last_hidden_state.squeeze(0))
        hooks.enter_context(product)  # only now: it would slow down every operation of the encoder

    states: list[Tensor] = []
    product = SkipVocabularyProduct(model.config.vocab_size)
    with ExitStack() as hooks:
        hooks.enter_context(model.base_model.register_forward_hook(enter_head))
        bias = model(**inputs).logits.flatten()
    return Readout(states[0], product.features, product.weight, bias)

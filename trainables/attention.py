"""Attention over packed rows: the only place where a batch is padded."""

from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AttentionInterface, PreTrainedModel

from trainables.batch import Batch
from trainables.dropout import dropout as drop


@dataclass(frozen=True)
class _Architecture:
    last_mixing: str  # the module after which no token affects another
    positions_follow_padding: bool = False  # they start after the padding id instead of at zero


_BERT = _Architecture(last_mixing="encoder.layer.{last}.attention.output")
_ROBERTA = replace(_BERT, positions_follow_padding=True)
# These mix tokens nowhere but in attention. Each is tested against its padded self.
_PACKABLE = {
    "bert": _BERT,
    "distilbert": _Architecture(last_mixing="transformer.layer.{last}.sa_layer_norm"),
    "modernbert": _Architecture(last_mixing="final_norm"),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
}


def can_pack(model: PreTrainedModel) -> bool:
    return model.config.model_type in _PACKABLE and not getattr(model.config, "is_decoder", False)


def first_position(model: PreTrainedModel) -> int:
    return model.config.pad_token_id + 1 if _PACKABLE[model.config.model_type].positions_follow_padding else 0


def last_mixing_module(model: PreTrainedModel) -> nn.Module:
    """Of its output, only the tokens that will be read need go through the last feed-forward block."""
    path = _PACKABLE[model.config.model_type].last_mixing
    return model.base_model.get_submodule(path.format(last=model.config.num_hidden_layers - 1))


def use_packed_attention(model: PreTrainedModel) -> None:
    """From here on the model takes one long row, and its `Batch` as the keyword `packed`."""
    AttentionInterface.register("packed", _attend)
    model.set_attn_implementation("packed")


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    packed: Batch,
    scaling: float,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    rows, length = packed.grid.shape

    def padded(states: Tensor) -> Tensor:  # [1, heads, T, size] -> [B, heads, L, size]
        tokens = states.squeeze(0).transpose(0, 1)
        return tokens.index_select(0, packed.grid.flatten()).unflatten(0, (rows, length)).transpose(1, 2)

    visible = packed.real[:, None, None, :]
    if sliding_window is not None and length > sliding_window:
        # Through the grid a padding cell takes its row's last position, so it too has keys to see.
        positions = packed.positions[packed.grid][:, None]
        visible = visible & ((positions[..., None] - positions[..., None, :]).abs() < sliding_window)

    queries, keys, values = padded(query), padded(key), padded(value)
    if query.device.type == "cpu":
        # Written out, because torch's own is slower on a CPU, and falls back to fp32 with dropout.
        scores = (queries * scaling) @ keys.mT
        scores += scores.new_zeros(visible.shape).masked_fill_(~visible, -torch.inf)
        mixed = drop(scores.softmax(-1), dropout) @ values
    else:
        mixed = F.scaled_dot_product_attention(queries, keys, values, visible, dropout, scale=scaling)
    return mixed.transpose(1, 2).flatten(0, 1).index_select(0, packed.cells).unsqueeze(0), None

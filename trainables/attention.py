"""Attention over packed rows: the only place where a batch is padded."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AttentionInterface, PreTrainedModel

from trainables.batch import Batch

# Architectures that mix tokens nowhere but in attention, each tested against its padded self.
# The value says whether positions start after the padding id instead of at zero.
_PACKABLE = {"bert": False, "distilbert": False, "modernbert": False, "roberta": True, "xlm-roberta": True}


def can_pack(model: PreTrainedModel) -> bool:
    return model.config.model_type in _PACKABLE and not getattr(model.config, "is_decoder", False)


def first_position(model: PreTrainedModel) -> int:
    return model.config.pad_token_id + 1 if _PACKABLE[model.config.model_type] else 0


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

    mixed = F.scaled_dot_product_attention(
        padded(query), padded(key), padded(value), attn_mask=visible, dropout_p=dropout, scale=scaling
    )
    return mixed.transpose(1, 2).flatten(0, 1).index_select(0, packed.cells).unsqueeze(0), None

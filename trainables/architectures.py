"""The models that can take their rows end to end, and what running them so needs to know."""

from dataclasses import dataclass, replace

from torch import nn
from transformers import PreTrainedModel


@dataclass(frozen=True)
class _Architecture:
    after_mixing: str  # the module from whose inputs on no token affects another
    positions_follow_padding: bool = False  # they start after the padding id instead of at zero


_BERT = _Architecture(after_mixing="encoder.layer.{last}.attention.output")
_ROBERTA = replace(_BERT, positions_follow_padding=True)
# These mix tokens nowhere but in attention. Each is tested against its padded self.
_PACKABLE = {
    "bert": _BERT,
    "distilbert": _Architecture(after_mixing="transformer.layer.{last}.sa_layer_norm"),
    "modernbert": _Architecture(after_mixing="final_norm"),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
}


def can_pack(model: PreTrainedModel) -> bool:
    return model.config.model_type in _PACKABLE and not getattr(model.config, "is_decoder", False)


def first_position(model: PreTrainedModel) -> int:
    return model.config.pad_token_id + 1 if _PACKABLE[model.config.model_type].positions_follow_padding else 0


def module_after_mixing(model: PreTrainedModel) -> nn.Module:
    """Only the tokens that will be read need go through it and the rest of the model."""
    path = _PACKABLE[model.config.model_type].after_mixing
    return model.base_model.get_submodule(path.format(last=model.config.num_hidden_layers - 1))

"""What a trial will cost in memory and time, worked out before any model is loaded."""

import json
from dataclasses import dataclass
from functools import lru_cache

from sweep.checkpoint import Checkpoint
from trainables.config import TrialConfig
from trainables.prompts import PROMPTS
from trainables.rows import Rows, sides

_USUAL_POSITIONS = 512
_BYTES_PER_TOKEN = 3  # of UTF-8: about right for Chinese, and on the safe side for English


@dataclass(frozen=True)
class ModelSize:
    parameters: int
    vocabulary: int
    hidden: int
    feed_forward: int
    layers: int
    heads: int

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "ModelSize":
        """From config.json, since a dry run does without transformers. What it lacks is taken as in BERT."""
        try:
            config = dict(json.loads((checkpoint.folder / "config.json").read_bytes()))
        except (OSError, ValueError, TypeError):  # loading the model will say what is wrong
            config = {}

        def number(*names: str, default: int) -> int:
            return next((config[name] for name in names if type(config.get(name)) is int), default)

        hidden = number("hidden_size", "dim", default=768)
        halved = "16" in str(config.get("dtype") or config.get("torch_dtype"))
        return cls(
            parameters=checkpoint.weight_bytes // (2 if halved else 4),
            vocabulary=number("vocab_size", default=30_522),
            hidden=hidden,
            feed_forward=number("intermediate_size", "hidden_dim", default=4 * hidden),
            layers=number("num_hidden_layers", "n_layers", default=12),
            heads=number("num_attention_heads", "n_heads", default=12),
        )


def trial_bytes(model: ModelSize, config: TrialConfig, train: Rows, precision: str, keeps_best: bool) -> int:
    """The tensors alive at the peak of an update on the longest rows."""
    table = min(model.vocabulary * model.hidden, model.parameters)
    trained = 0 if config.freeze_backbone else model.parameters - (0 if config.fluency_weight else table)
    # Beside the weights: two moments, and a gradient in fp32 or that and a copy in 16 bits.
    state = (12 + 4 * keeps_best + 4 * (config.accumulation > 1)) * trained
    copies = 4 * model.parameters * (config.freeze_backbone + len(config.members()) * bool(config.ensemble))
    return 4 * model.parameters + state + copies + activation_bytes(model, config, train, precision)


def activation_bytes(model: ModelSize, config: TrialConfig, train: Rows, precision: str) -> int:
    lengths = _row_tokens(config, train)[: config.batch_size]
    width = 4 if precision == "fp32" else 2
    per_token = (8 + 14 * width) * model.hidden + 2 * width * model.feed_forward
    per_score = (4 + 2 * width) * model.heads
    one_pass = model.layers * sum(length * (per_token + lengths[0] * per_score) for length in lengths)
    if not config.fluency_weight:
        return one_pass
    return 2 * one_pass + int(sum(lengths) * config.fluency_mask_rate) * model.vocabulary * 12


def trial_tokens(config: TrialConfig, train: Rows, steps: int) -> float:
    """How many tokens training will read, which its time follows."""
    lengths = _row_tokens(config, train)
    rows = min(config.batch_size, len(train)) * config.accumulation * (2 if config.fluency_weight else 1)
    return steps * rows * sum(lengths) / len(lengths)


def _row_tokens(config: TrialConfig, train: Rows) -> list[int]:
    virtual = config.virtual_tokens * PROMPTS[config.prompt].virtual_tokens
    lengths = _lengths(train, len(config.template.encode()) // _BYTES_PER_TOKEN, config.max_length, virtual)
    if not config.demonstrations:
        return lengths
    return [min(length * (1 + len(config.label_words)), _USUAL_POSITIONS) for length in lengths]


@lru_cache(maxsize=256)
def _lengths(train: Rows, template: int, limit: int, virtual: int) -> list[int]:
    """Longest first."""
    texts = (sum(len(side.encode()) for side in sides(text)) // _BYTES_PER_TOKEN for text in train.texts)
    return sorted((min(text + template, limit) + virtual for text in texts), reverse=True)

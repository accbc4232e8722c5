"""The step benchmark's cases, and made-up texts for them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast, RobertaConfig, RobertaForMaskedLM

from trainables.rows import Rows

_WORDS = 30_000
_DART_SCL = {"prompt": "dart", "fluency_weight": 1, "contrastive": "scl"}


@dataclass(frozen=True)
class Case:
    config: dict[str, Any] = field(default_factory=dict)
    words: int = 20  # a text's median length; lengths spread about as those of review sentences do
    vocabulary: int = 50_265
    pairs: bool = False
    predict: bool = False


CASES = {
    "short": Case(),
    "long": Case({"max_length": 256}, words=90),
    "pairs": Case({"template": "{text} [w5] {mask} [w6] {text2}"}, pairs=True),
    "batch-4": Case({"batch_size": 4}),
    "batch-32": Case({"batch_size": 32}),
    "virtual-200": Case({"prompt": "hybrid", "virtual_tokens": 200, "batch_size": 4}),
    "dart-scl": Case(_DART_SCL),
    "large-vocabulary": Case(vocabulary=250_002),
    "predict": Case(predict=True),
}


def tokenizer(words: int = _WORDS) -> PreTrainedTokenizerFast:
    special = {"cls": "<s>", "pad": "<pad>", "sep": "</s>", "unk": "<unk>", "mask": "<mask>"}
    tokens = [*special.values(), *(f"w{i}" for i in range(len(special), words))]
    core = Tokenizer(models.WordLevel({token: i for i, token in enumerate(tokens)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    core.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return PreTrainedTokenizerFast(tokenizer_object=core, **{f"{k}_token": v for k, v in special.items()})


def save_tiny_model(folder: Path) -> Path:
    """For timing all but the training. Its words are w5 to w11."""
    shape = RobertaConfig(
        vocab_size=12, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
    )
    RobertaForMaskedLM(shape).save_pretrained(folder)
    tokenizer(shape.vocab_size).save_pretrained(folder)
    return folder


def rows_for(case: Case, count: int, rng: np.random.Generator) -> Rows:
    def text() -> str:
        length = max(2, round(case.words * rng.lognormal(sigma=0.45)))
        return " ".join(f"w{i}" for i in rng.integers(10, _WORDS, length))

    texts = tuple((text(), text()) if case.pairs else text() for _ in range(count))
    return Rows(texts, tuple(i % 2 for i in range(count)))

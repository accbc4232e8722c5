"""Time one update of promptsweep against well-tuned stock transformers, on the same rows and losses.

Needs neither Ray nor downloaded weights: the models have the real shapes and random values.
Run `python -m benchmarks.step [CASE ...]` from the top of the checkout.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast, RobertaConfig, RobertaForMaskedLM

from benchmarks.stock import StockMethod
from trainables.backbone import Backbone
from trainables.classifier import Classifier
from trainables.config import TrialConfig
from trainables.device import best_precision, default_device, keep_freed_memory
from trainables.objective import Objective
from trainables.optimizer import Optimizer
from trainables.rows import Rows

_DART_SCL = {"prompt": "dart", "fluency_weight": 1, "contrastive": "scl"}
_PREDICTED_ROWS = 128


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


def measure(case: Case, layers: int, rounds: int, device: torch.device) -> tuple[float, float]:
    """Mean seconds for stock transformers and for promptsweep. They take turns, on the same batches."""
    torch.manual_seed(0)
    defaults: dict[str, Any] = {"template": "{text} [w5 w6] {mask} [w7]", "label_words": ("w8", "w9")}
    config, precision = TrialConfig(**defaults | case.config), best_precision(device)
    shape = RobertaConfig(vocab_size=case.vocabulary, num_hidden_layers=layers, max_position_embeddings=514)
    backbone = Backbone(RobertaForMaskedLM(shape), _tokenizer(), device)
    rng = np.random.default_rng(0)
    rows = _rows(case, _PREDICTED_ROWS, rng)
    classifier = Classifier(backbone, config, precision)
    objective = Objective(classifier, rows).train()
    optimizer = Optimizer(objective, total_steps=10**6)
    stock = StockMethod(backbone.pretrained.to(device), objective)

    def our_update(batch: np.ndarray) -> None:
        optimizer.backward(objective(batch, rng)["total"])
        optimizer.step()

    contenders: list[Callable[[np.ndarray], object]] = [lambda batch: stock.update(batch, rng), our_update]
    if case.predict:
        contenders = [lambda _: stock.predict(), lambda _: classifier.predict(rows.texts)]
    batches = [rng.choice(len(rows), config.batch_size, replace=False) for _ in range(rounds)]
    for _ in range(2):  # the first pass grows the heap and compiles kernels
        times = [[_seconds(contender, batch, device) for contender in contenders] for batch in batches]
    theirs, ours = (statistics.fmean(column) for column in zip(*times, strict=True))
    return theirs, ours


def _seconds(work: Callable[[np.ndarray], object], batch: np.ndarray, device: torch.device) -> float:
    started = time.perf_counter()
    work(batch)
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started


def _tokenizer() -> PreTrainedTokenizerFast:
    special = {"cls": "<s>", "pad": "<pad>", "sep": "</s>", "unk": "<unk>", "mask": "<mask>"}
    tokens = [*special.values(), *(f"w{i}" for i in range(len(special), 30_000))]
    core = Tokenizer(models.WordLevel({token: i for i, token in enumerate(tokens)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    core.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return PreTrainedTokenizerFast(tokenizer_object=core, **{f"{k}_token": v for k, v in special.items()})


def _rows(case: Case, count: int, rng: np.random.Generator) -> Rows:
    def text() -> str:
        length = max(2, round(case.words * rng.lognormal(sigma=0.45)))
        return " ".join(f"w{i}" for i in rng.integers(10, 30_000, length))

    texts = tuple((text(), text()) if case.pairs else text() for _ in range(count))
    return Rows(texts, tuple(i % 2 for i in range(count)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; default: all")
    parser.add_argument("--layers", type=int, default=12, help="12 is roberta-base, 6 distilroberta")
    parser.add_argument("--rounds", type=int, default=4, help="timed batches for each case")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    keep_freed_memory()  # for both contenders
    device = default_device()

    print(f"{device.type}, {best_precision(device)}, {options.threads} threads, {options.layers} layers")
    print("| Case | Stock, ms | promptsweep, ms | Ratio |\n|---|---|---|---|")
    ratios = []
    for name in options.cases or CASES:
        theirs, ours = measure(CASES[name], options.layers, options.rounds, device)
        ratios.append(theirs / ours)
        print(f"| {name} | {theirs * 1000:.0f} | {ours * 1000:.0f} | {ratios[-1]:.2f} |", flush=True)
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()

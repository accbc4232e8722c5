"""Time one update against well-tuned stock transformers and against the floor, on the same rows and losses.

Needs neither Ray nor downloaded weights: the models have the real shapes and random values.
Run `python -m benchmarks.step [CASE ...]` from the top of the checkout.
"""

import argparse
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from transformers import RobertaConfig, RobertaForMaskedLM

from benchmarks.cases import CASES, Case, rows_for, tokenizer
from benchmarks.floor import Rates, floor_seconds
from benchmarks.stock import StockMethod
from benchmarks.timing import mean_seconds
from trainables.backbone import Backbone
from trainables.classifier import Classifier
from trainables.config import TrialConfig
from trainables.device import best_precision, default_device, prepare_process
from trainables.graphs import cuda_capture
from trainables.objective import Objective
from trainables.optimizer import Optimizer

SHAPES: dict[str, dict[str, int]] = {
    "distil": {"num_hidden_layers": 6},
    "base": {"num_hidden_layers": 12},
    "large": {
        "num_hidden_layers": 24,
        "hidden_size": 1024,
        "intermediate_size": 4096,
        "num_attention_heads": 16,
    },
}
_ROWS = 128
_SPARE_HEAP = 1 << 31


def our_update(objective: Objective) -> Callable[[np.ndarray], None]:
    optimizer, rng = Optimizer(objective.train(), total_steps=10**6), np.random.default_rng(0)

    def update(batch: np.ndarray) -> None:
        optimizer.backward(objective(batch, rng)["total"])
        optimizer.step()

    return update


def measure(
    case: Case, sizes: dict[str, Any], rounds: int, rates: Rates, graphs: bool = False
) -> list[float]:
    """Mean seconds for stock transformers, for promptsweep and for the floor."""
    torch.manual_seed(0)
    device, rng = default_device(), np.random.default_rng(0)
    defaults: dict[str, Any] = {"template": "{text} [w5 w6] {mask} [w7]", "label_words": ("w8", "w9")}
    config, precision = TrialConfig(**defaults | case.config), best_precision(device)
    shape = RobertaConfig(vocab_size=case.vocabulary, max_position_embeddings=514, **sizes)
    backbone, rows = Backbone(RobertaForMaskedLM(shape), tokenizer(), device), rows_for(case, _ROWS, rng)
    if graphs:
        backbone.use_graphs(cuda_capture())
    classifier = Classifier(backbone, config, precision)
    stock = StockMethod(backbone.pretrained.to(device), backbone.tokenizer, config, rows, precision)

    contenders: list[Callable[[np.ndarray], object]]
    if case.predict:
        contenders = [lambda _: stock.predict(stock.rows), lambda _: classifier.predict(rows.texts)]
        warm_up = batches = [np.arange(_ROWS)]
    else:
        adamw = stock.adamw()
        contenders = [lambda batch: stock.update(batch, adamw), our_update(Objective(classifier, rows))]
        batches = [rng.choice(_ROWS, config.batch_size, replace=False) for _ in range(rounds)]
        # Other batches, so that the timed ones pay for new shapes. The longest rows grow the heap.
        longest = np.argsort([-len(row.ids) for row in stock.rows])[: config.batch_size]
        warm_up = [longest, rng.choice(_ROWS, config.batch_size, replace=False), *(batches if graphs else [])]
    mean_seconds(contenders, warm_up)
    torch.ones(_SPARE_HEAP, dtype=torch.uint8)  # or a side whose heap still grows would pay for page faults
    times = mean_seconds(contenders, batches)
    if backbone.graphs and backbone.graphs.refusal:
        raise RuntimeError(f"CUDA graphs are off: {backbone.graphs.refusal}")
    mask_rate = config.fluency_mask_rate * bool(config.fluency_weight)
    lengths = ([len(stock.rows[i].ids) for i in batch] for batch in batches)
    return [
        *times,
        statistics.fmean(floor_seconds(rates, shape, each, mask_rate, not case.predict) for each in lengths),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; default: all")
    parser.add_argument("--shape", choices=SHAPES, default="base", help="which RoBERTa")
    parser.add_argument("--rounds", type=int, default=6, help="timed batches for each case")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cuda-graphs", action="store_true")
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    prepare_process(default_device())  # for both contenders
    device = default_device()
    rates = Rates.measure(device, best_precision(device))

    print(f"{device.type}, {best_precision(device)}, {given.threads} threads, {given.shape} shape")
    print(
        f"{rates.flops / 1e9:.0f} GFLOP/s; AdamW updates {rates.weights / 1e9:.2f} billion weights a second"
    )
    print("| Case | Stock, ms | promptsweep, ms | Ratio | Floor, ms | Over the floor |")
    print("|---|---|---|---|---|---|")
    ratios = []
    for name in given.cases or CASES:
        seconds = measure(CASES[name], SHAPES[given.shape], given.rounds, rates, given.cuda_graphs)
        theirs, ours, floor = (1000 * each for each in seconds)
        ratios.append(theirs / ours)
        print(
            f"| `{name}` | {theirs:.0f} | {ours:.0f} | {ratios[-1]:.2f} | {floor:.0f} | {ours / floor:.2f} |",
            flush=True,
        )
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.2f} | | |")


if __name__ == "__main__":
    main()

"""An exported model beside the transformers pipeline, and `sweep.predict`'s memory on long files."""

import argparse
import os
import re
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from transformers import pipeline

from benchmarks.commands import start
from sweep.data.splits import load_splits, source_of
from sweep.data.tasks import get_task
from trainables.device import DTYPES, default_device, prepare_process
from trainables.model import Model

_BATCHES = (8, 32)


def texts_of(name: str, count: int) -> list[str]:
    task, data = get_task(name), Path(os.environ["SWEEP_DATA_DIR"])
    [split] = load_splits(task, source_of(task, None, data), data, [8] * len(task.labels), [13]).values()
    return [str(text) for text in np.random.default_rng(0).choice(split.test.texts, count) if text]


def throughput(model: Model, texts: list[str]) -> dict[str, float]:
    """Ours in rows a second, and as a multiple of each pipeline's.

    fill-mask runs the same discrete prompt. text-classification has a head, and reads no template.
    """
    config, peers = model.card.config, {}
    for task in ("fill-mask", "text-classification"):
        options: dict[str, Any] = {"dtype": DTYPES[model.precision], "device": default_device()}
        peers[task] = pipeline(task, model=str(model.folder / "backbone"), **options)
    mask = model.classifiers[0].backbone.tokenizer.mask_token
    template = re.sub(r"[][]", "", config.template).replace("{mask}", mask)
    prompted = [template.replace("{text}", text) for text in texts]
    words = [f" {word}" for word in config.label_words]

    def rate(predict: Callable[[list[str]], object], rows: list[str]) -> float:
        predict(rows[:32])
        started = time.perf_counter()
        predict(rows)
        return len(rows) / (time.perf_counter() - started)

    rates = {"ours": rate(model.columns, texts)}
    for size in _BATCHES:
        fill = partial(peers["fill-mask"], batch_size=size, targets=words)
        classify = partial(peers["text-classification"], batch_size=size, top_k=None)
        rates[f"fill-mask {size}"] = rates["ours"] / rate(fill, prompted)
        rates[f"classification {size}"] = rates["ours"] / rate(classify, texts)
    return rates


def footprint(model: Path, rows: int, suffix: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        texts = [f"{text} {number}" for number, text in enumerate(texts_of("trec", rows))]
        pd.DataFrame({"text": texts}).to_csv(Path(scratch, "in.csv"))
        options = ["--model", str(model), "--input", "in.csv", "--output", f"out.{suffix}"]
        started = time.perf_counter()
        _, status, usage = os.wait4(start("sweep.predict", options, Path(scratch)).pid, 0)
        if status:
            raise RuntimeError(Path(scratch, "messages.log").read_text())
    return {"rows": rows, "seconds": time.perf_counter() - started, "peak MB": usage.ru_maxrss / 1024}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a discrete prompt's model, of single texts")
    parser.add_argument("--memory", metavar="SUFFIX", help="measure memory instead, writing this format")
    arguments = parser.parse_args()
    if arguments.memory:
        runs = [footprint(arguments.model.resolve(), rows, arguments.memory) for rows in (10_000, 100_000)]
        print(pd.DataFrame(runs).round())
        return
    prepare_process(default_device())  # for both sides
    model = Model.load(arguments.model)
    print(f"{model.card.pretrained}, {model.precision}, {torch.get_num_threads()} threads")
    tasks = ("trec", "cr", "tc", "overruling")
    print(
        pd.DataFrame({name: throughput(model, texts_of(name, 320)) for name in tasks}).T.round(2).to_string()
    )


if __name__ == "__main__":
    main()

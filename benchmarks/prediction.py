"""An exported model beside the transformers pipeline, and `sweep.predict`'s memory on long files."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from transformers import pipeline

from benchmarks.commands import start
from sweep.data.splits import load_splits, source_of
from sweep.data.tasks import get_task
from trainables.device import DTYPES, default_device
from trainables.model import Model

_BATCHES = (8, 32)


def texts_of(name: str, count: int) -> list[str]:
    task, data = get_task(name), Path(os.environ["SWEEP_DATA_DIR"])
    [split] = load_splits(task, source_of(task, None, data), data, [8] * len(task.labels), [13]).values()
    return [str(text) for text in np.random.default_rng(0).choice(split.test.texts, count) if text]


def throughput(model: Model, texts: list[str]) -> dict[str, float]:
    """Rows a second. The peer has the same backbone under a classification head, and so reads no template."""
    peer = pipeline(
        "text-classification",
        model=str(model.folder / "backbone"),
        dtype=DTYPES[model.precision],
        device=default_device(),
    )
    limits = {"truncation": True, "max_length": model.card.config.max_length, "top_k": None}
    ways = {"ours": lambda some: model.columns(some)}
    for size in _BATCHES:
        ways[f"pipeline {size}"] = lambda some, size=size: peer(some, batch_size=size, **limits)  # type: ignore[misc]
    rates = {}
    for name, predict in ways.items():
        predict(texts[:64])
        started = time.perf_counter()
        predict(texts)
        rates[name] = len(texts) / (time.perf_counter() - started)
    return rates | {f"ratio {size}": rates["ours"] / rates[f"pipeline {size}"] for size in _BATCHES}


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
    parser.add_argument("model", type=Path, help="a model of single texts")
    parser.add_argument("--memory", metavar="SUFFIX", help="measure memory instead, writing this format")
    arguments = parser.parse_args()
    if arguments.memory:
        runs = [footprint(arguments.model.resolve(), rows, arguments.memory) for rows in (10_000, 100_000)]
        print(pd.DataFrame(runs).round())
        return
    model = Model.load(arguments.model)
    print(f"{model.card.pretrained}, {model.precision}, {torch.get_num_threads()} threads")
    tasks = ("trec", "cr", "tc", "overruling")
    print(pd.DataFrame({name: throughput(model, texts_of(name, 640)) for name in tasks}).T.round(2))


if __name__ == "__main__":
    main()

"""`auto` beside SetFit, from the same labelled file to predictions for the same test rows."""

import argparse
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.metrics import accuracy_score, f1_score

from benchmarks.commands import run, start
from sweep.checkpoint import fetch_checkpoint
from sweep.data.splits import load_splits, source_of
from sweep.data.tasks import Task, get_task
from trainables.device import best_precision, default_device

# The training rows of each class. The last four are the tasks on which `auto` was developed.
_SHOTS = {"cr": (16, 16), "subj": (16, 16), "tc": (24, 8)}
DEVELOPMENT_SHOTS = {"sst2": (16, 16), "ade": (24, 8), "trec": (6,) * 6, "demo": (8,) * 4}


def write_rows(task: Task, seed: int, folder: Path) -> pd.DataFrame:
    """Writes train.csv, and test.csv without its labels. Returns the test rows with them."""
    data, shots = Path(os.environ["SWEEP_DATA_DIR"]), (_SHOTS | DEVELOPMENT_SHOTS)[task.name]
    split = load_splits(task, source_of(task, None, data), data, shots, [seed])[seed]
    train, test = (
        pd.DataFrame({"text": rows.texts, "label": [task.labels[label] for label in rows.labels]})  # type: ignore[index]
        for rows in (split.train, split.test)
    )
    test = test[test.text.str.strip() != ""]
    train.to_csv(folder / "train.csv", index=False)
    test[["text"]].to_csv(folder / "test.csv")
    return test


def scored(task: Task, labels: pd.Series, predictions: Any) -> float:
    if task.metric == "f1":
        return 100 * f1_score(labels, predictions, pos_label=task.labels[1])
    return 100 * accuracy_score(labels, predictions)


def compare(task: Task, seed: int, folder: Path, precision: str) -> dict[str, Any]:
    test, started = write_rows(task, seed, folder), time.time()
    peer, peer_seconds = run("benchmarks.setfit_peer", ["train.csv", "test.csv", precision], folder)
    budget = max(peer["trained_at"] - started, 60)
    options = ["--train", "train.csv", "--budget", f"{budget:.0f}s", "--precision", precision, "--out", "out"]
    summary, sweep_seconds = run("sweep.run", [*options, "--json"], folder)
    started = time.time()
    if start(
        "sweep.predict", ["--model", "out", "--input", "test.csv", "--output", "ours.csv"], folder
    ).wait():
        raise RuntimeError((folder / "messages.log").read_text())
    return {
        "task": task.name,
        "seed": seed,
        "setfit": scored(task, test.label, peer["predictions"]),
        "auto": scored(task, test.label, pd.read_csv(folder / "ours.csv").prediction),
        "setfit_s": peer_seconds,
        "auto_s": sweep_seconds + time.time() - started,
        "budget_s": budget,
        "trials": summary["trials"]["planned"],
        "updates": summary["export"]["updates"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(_SHOTS), choices=[*_SHOTS, *DEVELOPMENT_SHOTS])
    parser.add_argument("--seeds", type=int, default=2, help="how many of each task's seeds")
    arguments = parser.parse_args()
    for model in ("FacebookAI/roberta-base", "sentence-transformers/paraphrase-mpnet-base-v2"):
        fetch_checkpoint(model)  # so that no download is timed
    results = []
    for task in map(get_task, arguments.tasks):
        for seed in task.seeds[: arguments.seeds]:
            with tempfile.TemporaryDirectory() as scratch:
                results.append(compare(task, seed, Path(scratch), best_precision(default_device())))
            print(results[-1], flush=True)
    table = pd.DataFrame(results).set_index(["task", "seed"])
    print(table.round(1), "\nMeans:", table.mean().round(1).to_dict())


if __name__ == "__main__":
    main()

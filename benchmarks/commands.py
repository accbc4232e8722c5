"""Sweeps as the benchmarks plan and run them."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from search_spaces.axes import read_settings
from sweep.plan import Plan, make_plan
from sweep.request import Request


def plan_of(space: str, task: str, model: str, seeds: Sequence[int], settings: Sequence[str]) -> Plan:
    data = os.environ.get("SWEEP_DATA_DIR")
    return make_plan(
        Request(
            space,
            task,
            Path(data) if data else None,
            model=model,
            seeds=seeds,
            settings=read_settings(settings),
        )
    )


def options(space: str, task: str, model: str, seeds: Sequence[int], settings: Sequence[str]) -> list[str]:
    named = ["--space", space, "--task", task, "--model", model, "--seeds", ",".join(map(str, seeds))]
    return named + [part for setting in settings for part in ("--set", setting)]


def start(module: str, arguments: Sequence[str], folder: Path) -> subprocess.Popen:
    """In `folder`, with an MLflow store of its own."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
    environment["PYTHONPATH"] = str(Path(__file__).parents[1])
    if "SWEEP_DATA_DIR" in environment:
        environment["SWEEP_DATA_DIR"] = str(Path(environment["SWEEP_DATA_DIR"]).resolve())
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "messages.log").open("w") as messages, (folder / "output.json").open("w") as output:
        command = [sys.executable, "-m", module, *arguments]
        return subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=messages)


def result_of(command: subprocess.Popen, folder: Path) -> dict[str, Any]:
    if command.wait():
        raise RuntimeError((folder / "messages.log").read_text()[-2000:])
    return json.loads((folder / "output.json").read_text())


def run(module: str, arguments: Sequence[str], folder: Path) -> tuple[dict[str, Any], float]:
    """The JSON that the command prints, and its seconds from start to exit."""
    started = time.perf_counter()
    return result_of(start(module, arguments, folder), folder), time.perf_counter() - started


def updates_of(summary: dict[str, Any]) -> int:
    """Of a sweep's search trials and of its final runs, which train each winner again to its best update."""
    searched = pq.read_table(Path(summary["out"], "trials.parquet"))["steps"].drop_null().to_pylist()
    return sum(searched) + sum(seed["step"] for seed in summary["seeds"])

"""How busy one driver keeps a cluster's GPU shares, with trials that sleep in place of training.

Run `python -m benchmarks.shares`. The plan, Tune, the ledger and MLflow are the real ones. Each share is a
process, so 64 need about 17 GB.
"""

import argparse
import os
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from rich.console import Console

from benchmarks.cases import save_tiny_model
from benchmarks.nodes import head_without_cpus
from search_spaces.axes import read_settings
from sweep.chatter import diverted_chatter
from sweep.cluster import joined
from sweep.hardware import Share
from sweep.pipeline import Sweep
from sweep.plan import make_plan
from sweep.request import Request
from sweep.together import run_sweeps
from trainables.ranking import Evaluation
from trainables.trial import Report
from trainables.tune import Worker

_NODES, _PER_CARD, _EVALUATIONS = 4, 4, 5


def sleeper(seconds: float, shares: int, arrivals: Path) -> type[Worker]:
    class Sleeper(Worker):
        def setup(self, config: dict[str, Any], model: object) -> None:  # type: ignore[override]
            # Or the first workers would finish short trials before the last had started.
            (arrivals / str(os.getpid())).touch()
            while len(list(arrivals.iterdir())) < shares:
                time.sleep(0.5)
            self.born = time.time()
            self.reset_config(config)

        def reset_config(self, new_config: dict[str, Any]) -> bool:
            self.starts: list[float] = []
            return True

        def step(self) -> dict[str, Any]:
            self.starts.append(time.time())
            time.sleep(seconds / _EVALUATIONS)
            dev, done = {"accuracy": 0.5, "loss": 1.0}, len(self.starts) == _EVALUATIONS
            curve = tuple(Evaluation(step=i + 1, dev=dev, train={}) for i in range(len(self.starts)))
            worker = {"threads": "1", "born": str(self.born), "starts": " ".join(map(str, self.starts))}
            return {"done": done, "merit": 0.5, "report": Report(curve, done, seconds, worker)}

    return Sleeper


def measure(shares: int, trials: int, seconds: float) -> str:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), head_without_cpus() as cluster:
        for _ in range(_NODES):
            cluster.add_node(num_cpus=shares // _NODES, num_gpus=shares // _NODES // _PER_CARD)
        rates = ",".join(f"{i + 1}e-6" for i in range(trials // 5))
        with diverted_chatter(), joined(cluster.address, print) as nodes:
            request = Request(
                "discrete",
                "demo",
                model=str(save_tiny_model(Path(scratch, "model"))),
                settings=read_settings([f"lr={rates}", "label_words=w5,w6,w7,w8"]),
                share=Share(cpus=1, gpus=1 / _PER_CARD),
                search_only=True,
                cluster=nodes,
            )
            plan, started = make_plan(request), time.time()
            (arrivals := Path(scratch, "arrivals")).mkdir()
            with patch("sweep.executor.Worker", sleeper(seconds, shares, arrivals)):
                run_sweeps([Sweep(plan)], Console(quiet=True))
        records = plan.folder.ledger.mend()

    # From when the last share got its worker until the last trial began: all that time, work was waiting.
    starts = np.array([record.provenance["starts"].split() for record in records], dtype=float)
    born = sorted({float(record.provenance["born"]) for record in records})
    begin, end = born[:shares][-1], starts[:, 0].max()
    slept = np.clip(starts + seconds / _EVALUATIONS, begin, end) - np.clip(starts, begin, end)
    busy, rate = slept.sum() / (shares * (end - begin)), (starts[:, 0] > begin).sum() / (end - begin)
    return f"| {seconds:g} | {len(records)} | {len(born)} | {begin - started:.0f} | {busy:.1%} | {rate:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", nargs="*", type=float, default=[10, 0], help="that each trial sleeps")
    parser.add_argument("--shares", type=int, default=64, help="a multiple of 16")
    parser.add_argument("--trials", type=int, default=1000)
    given = parser.parse_args()
    print("| Seconds a trial | Trials | Workers | Seconds to start them | Busy | Trials a second |")
    print("|---|---|---|---|---|---|")
    for seconds in given.seconds:
        print(measure(given.shares, given.trials, seconds), flush=True)


if __name__ == "__main__":
    main()

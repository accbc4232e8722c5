"""What a sweep costs besides training: time and memory over many tiny trials, and a large trial's memory.

Run `python -m benchmarks.footprint [overhead] [large]`. `large` downloads roberta-large, and needs
SWEEP_DATA_DIR or the Hub.
"""

import argparse
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import pyarrow.parquet as pq

from benchmarks.cases import save_tiny_model
from benchmarks.commands import options, result_of, start

_SEEDS = (13, 21, 42, 87, 100)


@dataclass(frozen=True)
class Sample:
    runs: int  # finished so far
    driver: int  # resident bytes
    worker: int  # of the largest
    own: int  # the same, without mapped files: the checkpoint and the libraries, which workers share


def watched(arguments: list[str], folder: Path) -> tuple[dict[str, Any], float, list[Sample]]:
    started, samples = time.perf_counter(), []
    command = start("sweep.run", [*arguments, "--out", "out", "--no-model", "--json"], folder)
    driver = psutil.Process(command.pid)
    while command.poll() is None:
        with suppress(psutil.Error):
            workers = [each.memory_info() for each in driver.children(recursive=True)]
            runs = (folder / "messages.log").read_text().count(" run complete")
            worker = max(((each.rss, each.rss - each.shared) for each in workers), default=(0, 0))
            samples.append(Sample(runs, driver.memory_info().rss, *worker))
        time.sleep(0.5)
    return result_of(command, folder), time.perf_counter() - started, samples


def overhead(folder: Path, trials: int) -> None:
    save_tiny_model(folder / "model")
    rates = ",".join(f"{i + 1}e-6" for i in range(trials // len(_SEEDS)))
    settings = [f"lr={rates}", "max_steps=1", "batch_size=2", "label_words=w5,w6,w7,w8"]
    arguments = options("discrete", "demo", str(folder / "model"), _SEEDS, settings)
    _, seconds, samples = watched([*arguments, "--shots", "2", "--search-only"], folder)
    training = sum(pq.read_table(folder / "out/trials.parquet")["seconds"].to_pylist())
    print(f"{trials} trials: {seconds:.0f} s from start to exit, or {1000 * seconds / trials:.0f} ms each.")
    print(f"Workers spent {1000 * training / trials:.0f} ms of their own on each.")
    for share in (0.1, 0.5, 0.95):
        at = next(sample for sample in samples if sample.runs >= share * trials)
        print(f"After {at.runs} trials: driver {at.driver / 1e6:.0f} MB, worker {at.worker / 1e6:.0f} MB.")


def large(folder: Path) -> None:
    settings = ["lr=1e-5,1e-4", "weight_decay=0.01", "batch_size=8", "max_steps=40"]
    arguments = options("dart_scl", "sst2", "FacebookAI/roberta-large", [13], settings)
    *_, samples = watched([*arguments, "--cpus-per-trial", "1"], folder)
    own, resident = (
        max(sizes) / 1e9 for sizes in zip(*((each.own, each.worker) for each in samples), strict=True)
    )
    print(f"A roberta-large DART+SCL worker peaks at {own:.1f} GB, or {resident:.1f} GB with mapped files.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["overhead", "large"], metavar="PART")
    parser.add_argument("--trials", type=int, default=2000)
    given = parser.parse_args()
    for part in given.parts:
        with tempfile.TemporaryDirectory() as scratch:
            {"overhead": lambda folder: overhead(folder, given.trials), "large": large}[part](Path(scratch))


if __name__ == "__main__":
    main()

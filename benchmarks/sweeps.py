"""Time two small sweeps as whole commands: promptsweep, and the Hugging Face Trainer on Ray Tune.

Run `python -m benchmarks.sweeps [SPACE ...]`, with SWEEP_DATA_DIR set or the Hub in reach.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.commands import options, plan_of, run, updates_of

# Dev rows are scored once, at the end, so that both sides' test runs take the same number of updates.
_SHARED = ["lr=1e-5,2e-5", "max_steps=20", "eval_every=20"]
SWEEPS = {"discrete": _SHARED, "dart_scl": [*_SHARED, "weight_decay=0.01", "batch_size=16"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spaces", nargs="*", metavar="SPACE", help=f"of {', '.join(SWEEPS)}; default: both")
    parser.add_argument("--model", default="FacebookAI/roberta-base")
    given = parser.parse_args()
    print("| Sweep | Side | Updates | Test accuracy | Seconds | Ratio |\n|---|---|---|---|---|---|")
    for space in given.spaces or SWEEPS:
        sweep = space, "sst2", given.model, (13, 21), SWEEPS[space]
        plan_of(*sweep)  # so that no side pays for a download
        with tempfile.TemporaryDirectory() as scratch:
            # The peer saves no model either.
            summary, ours = run("sweep.run", [*options(*sweep), "--no-model", "--json"], Path(scratch))
            _row(space, "promptsweep", updates_of(summary), summary["test"]["accuracy"]["mean"], ours, ours)
            peer, theirs = run("benchmarks.trainer_sweep", options(*sweep), Path(scratch))
            _row(space, "Trainer", peer["updates"], peer["accuracy"], theirs, ours)


def _row(space: str, side: str, updates: int, accuracy: float, seconds: float, ours: float) -> None:
    print(
        f"| `{space}` | {side} | {updates} | {accuracy:.1%} | {seconds:.0f} | {seconds / ours:.2f} |",
        flush=True,
    )


if __name__ == "__main__":
    main()

"""Time two small sweeps as whole commands: promptsweep, and the Hugging Face Trainer on Ray Tune.

Run `python -m benchmarks.sweeps [SPACE ...]`, with SWEEP_DATA_DIR set or the Hub in reach.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.commands import options, plan_of, run, updates_of

# Dev rows are scored once, at the end, so that both sides' test runs take the same number of updates.
_SHARED = ["lr=1e-5,2e-5", "max_steps=30", "eval_every=30"]
SWEEPS = {"discrete": _SHARED, "dart_scl": [*_SHARED, "weight_decay=0.01", "batch_size=16"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spaces", nargs="*", metavar="SPACE", help=f"of {', '.join(SWEEPS)}; default: both")
    parser.add_argument("--model", default="FacebookAI/roberta-base")
    given = parser.parse_args()
    print("| Sweep | Updates | Trainer, s | promptsweep, s | Ratio | Test accuracy: Trainer, promptsweep |")
    print("|---|---|---|---|---|---|")
    for space in given.spaces or SWEEPS:
        sweep = space, "sst2", given.model, (13, 21), SWEEPS[space]
        plan_of(*sweep)  # so that neither side pays for a download
        with tempfile.TemporaryDirectory() as scratch:
            ours, our_time = run("sweep.run", [*options(*sweep), "--json"], Path(scratch, "ours"))
            theirs, their_time = run("benchmarks.trainer_sweep", options(*sweep), Path(scratch, "theirs"))
            if updates_of(ours) != theirs["updates"]:
                raise RuntimeError(f"The sides took {updates_of(ours)} and {theirs['updates']} updates.")
        scores = f"{theirs['accuracy']:.1%}, {ours['test']['accuracy']['mean']:.1%}"
        print(
            f"| `{space}` | {theirs['updates']} | {their_time:.0f} | {our_time:.0f} "
            f"| {their_time / our_time:.2f} | {scores} |",
            flush=True,
        )


if __name__ == "__main__":
    main()

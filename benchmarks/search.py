"""Compare `--search auto` with the full grid: their updates, and their test scores on the same splits.

Run `python -m benchmarks.search [TASK ...]`, with SWEEP_DATA_DIR set or the Hub in reach. The grids take
about half an hour on two cores, and are kept under `--out` for the next time.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.commands import options, run, updates_of

_GRID = ["fluency_weight=0", "lr=1e-5,1e-4", "weight_decay=0.01,0.1", "batch_size=4,8", "patience=0"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["subj", "qnli"], metavar="TASK")
    parser.add_argument("--out", type=Path, default=Path("runs/bench-search"))
    given = parser.parse_args()
    print("| Task | Updates: grid | auto | Test accuracy by seed: grid | auto |\n|---|---|---|---|---|")
    updates, scores = [], []
    for task in given.tasks:
        sweep = options("dart_scl", task, "distilbert/distilroberta-base", (13, 21, 42), _GRID)
        summaries = [
            run("sweep.run", [*sweep, "--search", search, "--out", f"{task}-{search}", "--json"], given.out)[
                0
            ]
            for search in ("grid", "auto")
        ]
        updates.append([updates_of(summary) for summary in summaries])
        scores.append(
            [[100 * seed["test"]["accuracy"] for seed in summary["seeds"]] for summary in summaries]
        )
        listed = (", ".join(f"{score:.1f}" for score in side) for side in scores[-1])
        print("|", " | ".join([f"`{task}`", *map(str, updates[-1]), *listed]), "|", flush=True)

    (grid, auto), (by_grid, by_auto) = np.sum(updates, 0), np.hstack(scores)
    low, high = stats.ttest_rel(by_auto, by_grid).confidence_interval()
    print(f"\nauto took {auto / grid:.1%} of the grid's updates.")
    print(
        f"It scored {np.mean(by_auto - by_grid):+.2f} points; paired 95% interval {low:+.2f} to {high:+.2f}."
    )


if __name__ == "__main__":
    main()

"""Runs one sweep, or many as one job in which none waits for another."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache

from rich.console import Console

from sweep.backlog import Backlog
from sweep.checkpoint import Checkpoint
from sweep.local_ray import local_ray
from sweep.pipeline import Sweep
from sweep.progress import Progress
from sweep.summary import Summary
from trainables.errors import SweepFailed


def run_sweeps(
    sweeps: Sequence[Sweep], console: Console, once_open: Callable[[], None] = lambda: None
) -> list[Summary]:
    """Those of one model share workers, and the first one's allocation. One that fails stops no other."""
    by_model: dict[Checkpoint, list[Sweep]] = defaultdict(list)
    for sweep in sweeps:
        by_model[sweep.plan.inputs.checkpoint].append(sweep)

    @cache
    def check(model: Checkpoint) -> None:
        model.check(
            {
                point
                for sweep in by_model[model]
                for grid in sweep.plan.grids.values()
                for point in grid.points
            }
        )

    for model, own in by_model.items():
        if not all(
            sweep.plan.folder.ledger.keys() for sweep in own
        ):  # so that a bad one leaves nothing behind
            check(model)
    metric = sweeps[0].plan.metric if len(sweeps) == 1 else None
    progress, turn = (
        Progress(metric, lambda: sum(sweep.most_runs for sweep in sweeps), console),
        threading.Lock(),
    )

    def on_outage(reason: str) -> None:
        progress.say_once(f"MLflow is failing; the sweep goes on without it for now. The cause: {reason}")

    with ExitStack() as all_open:
        held = [all_open.enter_context(ExitStack()) for _ in sweeps]
        for sweep, own_hold in zip(sweeps, held, strict=True):
            own_hold.enter_context(sweep.opened(turn, on_outage))
        once_open()
        backlogs = {model: Backlog() for model in by_model}
        for sweep in sweeps:
            sweep.join(backlogs[sweep.plan.inputs.checkpoint], progress.on_record)
        if waiting := {model: backlog for model, backlog in backlogs.items() if not backlog.finished}:
            for model in waiting:
                check(model)
            from sweep.executor import execute  # sweeps that have nothing to train never load Tune

            with progress.shown(), local_ray(sweeps[0].plan.allocation.nodes[0]):
                for model, backlog in waiting.items():
                    execute(by_model[model][0].plan, backlog, progress)

        summaries, failures = [], []
        for sweep, own_hold in zip(sweeps, held, strict=True):
            try:
                with own_hold:
                    summaries.append(sweep.finish())
            except SweepFailed as error:
                failures.append(f"{sweep.plan.folder.path.name}: {error}" if len(sweeps) > 1 else str(error))
    if failures:
        raise SweepFailed("\n".join(failures))
    return summaries

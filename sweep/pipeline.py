"""Carries out a plan: search, select, test, and write the results."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from rich.console import Console

from sweep.backlog import Backlog
from sweep.budget import Budget
from sweep.choice import FEWEST_REFIT_UPDATES, growth
from sweep.data.labelled import Reading
from sweep.export import Exporter
from sweep.folder import Manifest
from sweep.handover import FinishedSearch, Origin, Winner, read_search
from sweep.ledger import Record
from sweep.mirror import Mirror
from sweep.plan import Plan
from sweep.progress import Progress
from sweep.protocol import SeedRun
from sweep.recorder import Recorder
from sweep.results import save_results
from sweep.summary import (
    Counts,
    Export,
    Outline,
    SeedResult,
    Summary,
    described,
    held_out_scores,
    records_hash,
)
from sweep.tracking import Tracker
from trainables import storage
from trainables.errors import SweepFailed, first_line, resumable

_PARTING_SECONDS = 2  # that an interrupted command waits for MLflow


@dataclass
class Sweep:
    plan: Plan
    console: Console
    log_to: Callable[[Path], None] = lambda path: None
    # Set to test the winners of an earlier search, whose parent run may be known.
    earlier: FinishedSearch | None = None
    parent_run_id: str | None = None
    started: float = field(default_factory=time.time)  # when a budget began to count
    _model_checked: bool = field(default=False, init=False)

    def run(self) -> Summary:
        plan, started = self.plan, time.monotonic()
        if not plan.folder.ledger.keys():  # so that a model that cannot be used leaves nothing behind
            self._check_model()
        tracker = Tracker()
        with self._claimed(tracker) as (manifest, mirror):
            runs, trained = self._run_seeds(lambda record: mirror.add(partial(tracker.log_record, record)))
            trials = self._trials_of(runs)
            winners = [self._usable(run.seed, run.winner, run.trials) for run in runs]
            search = self.earlier or self._hand_over(manifest, trials, winners, trained)
            finals = [self._usable(final.seed, final, [final]) for run in runs for final in run.finals]
            counts = search.origin.trials
            if self.earlier:
                counts = counts.model_copy(update={"trained": 0, "reused": counts.planned})
            else:
                mirror.add(partial(tracker.mark_winners, search.origin, winners))

            card, model = (None, None) if plan.search_only else runs[0].exporter.result()
            summary = Summary(
                **Outline.of(plan, counts).model_dump(),
                finals=Counts.of(finals, trained),
                swept=search.origin.swept,
                seeds=[
                    SeedResult.of(winner, final)
                    for run, winner in zip(runs, winners, strict=True)
                    for final in run.finals or [None]  # type: ignore[list-item]
                ],
                protocol=plan.protocol,
                test=held_out_scores(plan, finals),
                test_describes=f"{described(plan)} {plan.own.caution if plan.own else ''}".strip(),
                export=Export.of(plan, card, finals) if card else None,
                model_revision=plan.inputs.checkpoint.revision,
                precision=plan.allocation.precision,
                records=records_hash([*trials, *finals]),
                seconds=round(time.monotonic() - started, 1),
                out=str(plan.folder.path),
                mlflow=tracker.whereabouts,
            )
            save_results(plan, summary, trials, winners, finals, model)  # before any wait for MLflow
            mirror.add(partial(tracker.log_summary, summary))
            mirror.add(partial(tracker.close_sweep, "FINISHED"))
            if card:
                mirror.add(partial(tracker.log_model, plan.folder.model, card))
            mirror.catch_up()
            state = tracker.whereabouts | ({"behind": mirror.error} if mirror.error else {})
            if state != summary.mlflow:
                summary = summary.model_copy(update={"mlflow": state})
                storage.save(summary, plan.folder.summary)
        return summary

    def _check_model(self) -> None:
        if not self._model_checked:
            self.plan.inputs.checkpoint.check({p for grid in self.plan.grids.values() for p in grid.points})
        self._model_checked = True

    @contextmanager
    def _claimed(self, tracker: Tracker) -> Iterator[tuple[Manifest, Mirror]]:
        """Hold the output folder, with the parent run open and the ledger on its way to MLflow."""
        folder = self.plan.folder
        fresh = self.earlier.origin.manifest if self.earlier else Manifest(identity=self.plan.identity)
        with folder.claim(fresh) as manifest:
            mirror = Mirror(partial(tracker.open_sweep, manifest, self.parent_run_id), self._on_outage)
            try:
                self.log_to(folder.log)
                for record in folder.ledger.mend():
                    mirror.add(partial(tracker.log_record, record))
                yield manifest, mirror
            except BaseException as error:
                logging.getLogger(__name__).exception("The sweep ended early.")
                failed = isinstance(error, Exception)
                if not failed:
                    mirror.drop_waiting()
                mirror.add(partial(tracker.close_sweep, "FAILED" if failed else "KILLED"))
                mirror.catch_up(None if failed else _PARTING_SECONDS)
                if isinstance(error, OSError):
                    raise resumable(f"Could not go on in {folder.path}: {first_line(error)}") from error
                raise
            finally:
                mirror.close()

    def _on_outage(self, reason: str) -> None:
        self.console.print(f"MLflow is failing; the sweep goes on without it for now. The cause: {reason}")

    def _run_seeds(self, mirror: Callable[[Record], None]) -> tuple[list[SeedRun], set[str]]:
        plan, budget = self.plan, self._budget()
        exporter = Exporter(plan, lambda: self._trials_of(runs))
        runs: list[SeedRun] = [SeedRun(plan, seed, exporter, budget) for seed in plan.grids]
        refits = bool(plan.own) and not plan.search_only
        progress = Progress(plan.metric, lambda: sum(run.most_runs for run in runs) + refits, self.console)

        def on_record(record: Record) -> None:
            mirror(record)
            progress.on_record(record)

        recorder = Recorder(plan, exporter, on_record)
        backlog = Backlog((run.flow(runs) for run in runs), recorder.look_up)
        if not backlog.finished:
            self._check_model()
            from sweep.executor import execute  # a sweep that has nothing to train never loads Tune

            with progress.shown():
                execute(plan, backlog, recorder, progress)
        return runs, recorder.trained

    def _budget(self) -> Budget | None:
        plan, strategy = self.plan, self.plan.strategy
        if not strategy.budget:
            return None
        workers = plan.allocation.at_once(plan.allocation.gpu_shares()[-1])
        split, waves = plan.split, math.ceil((1 + len(plan.repeats)) / workers)
        budget = Budget(strategy.budget, self.started, len(plan.grids), workers, strategy.elastic)
        budget.test_runs = waves
        budget.replays = waves * growth(len(split.train), len(split.train) + split.refits * len(split.dev))
        if plan.own and not plan.search_only:
            budget.refit = growth(len(split.train), len(rows := plan.own.all_rows))
            budget.refit_updates = min(FEWEST_REFIT_UPDATES, plan.grid.points[0].last_step(len(rows)))
            budget.refit_rows = len(plan.own.rows("test"))
        return budget

    def _trials_of(self, runs: list[SeedRun]) -> list[Record]:
        trials = [record for run in runs for record in run.trials]
        return list({record.key: record for record in [*self._earlier_trials, *trials]}.values())

    @cached_property
    def _earlier_trials(self) -> list[Record]:
        """All trials of the search whose winners are being tested, as far as the folder still has them."""
        folder = self.plan.folder
        keys = read_search(folder.path).trial_keys if self.earlier and folder.search.exists() else ()
        return [record for record in map(folder.ledger.get, keys) if record]

    def _usable(self, seed: int, record: Record | None, attempts: list[Record]) -> Record:
        if record and not record.failed:
            return record
        reason = next((attempt.reason for attempt in attempts if attempt.failed), "every trial was pruned")
        raise SweepFailed(
            f"Seed {seed} has no usable {attempts[0].stage} run: {reason}. Finished runs are kept, "
            f"and the log is {self.plan.folder.log}."
        )

    def _hand_over(
        self, manifest: Manifest, trials: list[Record], winners: list[Record], trained: set[str]
    ) -> FinishedSearch:
        plan = self.plan
        origin = Origin(
            manifest=manifest,
            out=plan.folder.path,
            data_dir=plan.data_dir,
            model_revision=plan.inputs.checkpoint.revision,
            precision=plan.allocation.precision,
            seeds=list(plan.grids),
            trials=Counts.of(trials, trained),
            swept=plan.grid.varying([record.config for record in trials]),
            files=plan.own.files if plan.own else {},
            reading=plan.own.reading if plan.own else Reading(),
            repeats=tuple(plan.repeats),
        )
        search = FinishedSearch(
            origin=origin,
            winners=[
                Winner(seed=record.seed, config=record.config, **record.provenance) for record in winners
            ],
            trial_keys=tuple(record.key for record in trials),
        )
        storage.save(search, plan.folder.search)
        return search

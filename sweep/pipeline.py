"""Carries out a plan: search, select, test, and write the results."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial

from sweep.backlog import Backlog
from sweep.baselines import BaselineRun
from sweep.data.labelled import Reading
from sweep.export import Exporter
from sweep.folder import Manifest
from sweep.handover import FinishedSearch, Origin, Winner, read_search
from sweep.ledger import Record
from sweep.mirror import Mirror
from sweep.plan import Plan
from sweep.protocol import SeedRun, budget_of
from sweep.recorder import Recorder
from sweep.reports.outcome import Outcome
from sweep.reports.single import sweep_blocks, write_report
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
    unparsed_answers,
)
from sweep.tracking import Tracker
from trainables import storage
from trainables.errors import SweepFailed, first_line, resumable

_PARTING_SECONDS = 2  # that an interrupted command waits for MLflow


@dataclass
class Sweep:
    """`sweep.together.run_sweeps` takes it through `opened`, `join` and `finish`."""

    plan: Plan
    # Set to test the winners of an earlier search, whose parent run may be known.
    earlier: FinishedSearch | None = None
    parent_run_id: str | None = None
    started: float = field(default_factory=time.time)  # when a budget began to count

    def __post_init__(self) -> None:
        self._planned = time.monotonic()
        self._exporter, self._baseline = Exporter(self.plan, self._trials), BaselineRun(self.plan)
        budget = budget_of(self.plan, self.started, len(self._baseline.rows))
        self._runs = [SeedRun(self.plan, seed, self._exporter, budget) for seed in self.plan.grids]

    @property
    def most_runs(self) -> int:
        return sum(run.most_runs for run in self._runs) + bool(self.plan.own and self.plan.exports)

    @contextmanager
    def opened(self, turn: threading.Lock, on_outage: Callable[[str], None]) -> Iterator[None]:
        """Hold the output folder, with the parent run open and the ledger on its way to MLflow."""
        folder, self._tracker = self.plan.folder, Tracker()
        fresh = self.earlier.origin.manifest if self.earlier else Manifest(identity=self.plan.identity)
        with folder.claim(fresh) as self._manifest:
            connect = partial(self._tracker.open_sweep, self._manifest, self.parent_run_id)
            self._mirror = mirror = Mirror(connect, on_outage, turn)
            try:
                for record in folder.ledger.mend():
                    mirror.add(partial(self._tracker.log_record, record))
                yield
            except BaseException as error:
                logging.getLogger(__name__).exception("The sweep ended early.")
                failed = isinstance(error, Exception)
                if not failed:
                    mirror.drop_waiting()
                mirror.add(partial(self._tracker.close_sweep, "FAILED" if failed else "KILLED"))
                mirror.catch_up(None if failed else _PARTING_SECONDS)
                if isinstance(error, OSError):
                    raise resumable(f"Could not go on in {folder.path}: {first_line(error)}") from error
                raise
            finally:
                mirror.close()

    def join(self, backlog: Backlog, show: Callable[[Record], None]) -> None:
        def on_record(record: Record) -> None:
            self._mirror.add(partial(self._tracker.log_record, record))
            show(record)

        self._recorder = Recorder(self.plan, self._exporter, self._baseline, on_record)
        for flow in (self._baseline.flow(), *(run.flow(self._runs) for run in self._runs)):
            backlog.add(flow, self._recorder)

    def finish(self) -> Summary:
        plan, runs, tracker, mirror = self.plan, self._runs, self._tracker, self._mirror
        trials, trained = self._trials(), self._recorder.trained
        winners = [self._usable(run.seed, run.winner, run.trials) for run in runs]
        search = self.earlier or self._hand_over(self._manifest, trials, winners, trained)
        finals = [self._usable(final.seed, final, [final]) for run in runs for final in run.finals]
        counts = search.origin.trials
        if self.earlier:
            counts = counts.model_copy(update={"trained": 0, "reused": counts.planned})
        else:
            mirror.add(partial(tracker.mark_winners, search.origin, winners))

        card, model = self._exporter.result() if plan.exports else (None, None)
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
            baselines=self._baseline.result(),
            unparsed=unparsed_answers(finals) if plan.identity.endpoint else 0,
            unparsed_replies=tuple(reply for final in finals for reply in final.unparsed_replies),
            export=Export.of(plan, card, finals) if card else None,
            model_revision=plan.inputs.checkpoint.revision,
            precision=plan.allocation.precision,
            records=records_hash([*trials, *finals]),
            seconds=round(time.monotonic() - self._planned, 1),
            out=str(plan.folder.path),
            mlflow=tracker.whereabouts,
        )
        save_results(plan, summary, trials, winners, finals, model)  # before any wait for MLflow
        mirror.add(partial(tracker.log_summary, summary))
        mirror.add(partial(tracker.close_sweep, "FINISHED"))
        if card:
            mirror.add(partial(tracker.log_model, plan.folder.model, card))
        if not plan.folder.report.exists():  # an outdated one has gone with its summary
            outcome = Outcome(plan.folder.path, summary)
            write_report(outcome, sweep_blocks(outcome))
        mirror.add(partial(tracker.log_report, plan.folder.report))
        mirror.catch_up()
        state = tracker.whereabouts | ({"behind": mirror.error} if mirror.error else {})
        if state != summary.mlflow:
            summary = summary.model_copy(update={"mlflow": state})
            storage.save(summary, plan.folder.summary)
        return summary

    def _trials(self) -> list[Record]:
        trials = [record for run in self._runs for record in run.trials]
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
            exports=plan.wants_model,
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

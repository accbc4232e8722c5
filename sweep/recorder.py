"""Turns workers' reports into ledger records, and answers jobs that the ledger has seen before."""

import platform
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from sweep.baselines import BaselineRun
from sweep.export import Exporter
from sweep.ledger import Record
from sweep.plan import Plan
from trainables.class_loss import probabilities
from trainables.metrics import score
from trainables.rows import Rows, digest
from trainables.storage import Damaged
from trainables.trial import ENGINE, Job, Report


class Recorder:
    def __init__(
        self, plan: Plan, exporter: Exporter, baseline: BaselineRun, on_record: Callable[[Record], None]
    ) -> None:
        self.trained: set[str] = set()  # the keys that this command has run
        self._plan, self._exporter, self._baseline = plan, exporter, baseline
        self._ledger = plan.folder.ledger
        self._on_record = on_record
        self._search = repr([plan.strategy, sorted(plan.grid.axes.items())])
        self._versions = {name: version(name) for name in ("promptsweep", "ray")}
        self._versions |= {"python": platform.python_version(), "engine": str(ENGINE)}

    def key(self, job: Job) -> str:
        if not job.is_final:
            return job.trial.key
        if job.is_export:
            return digest([job.trial.key, "export"])
        return digest([job.trial.key, self._test_rows(job).fingerprint])

    def look_up(self, job: Job) -> Record | None:
        if job.is_baseline:
            with suppress(Damaged):
                return self._plan.folder.baselines.get(self.key(job))
            return None
        record = self._ledger.get(self._cut_short_key(job))
        if record is None:
            record = self._ledger.get(self.key(job))
            if record and job.seconds is not None and record.seconds_to_best > job.seconds:
                return None  # were it to win, its final run would overrun the budget
        if record:
            self._on_record(record)
        return record

    def add(self, job: Job, report: Report) -> Record:
        record = self._add(job, report)
        if report.weights:
            self._exporter.receive(job, report, record)
        return record

    def _add(self, job: Job, report: Report) -> Record:
        status = "diverged" if report.failure else "complete" if report.done else "pruned"
        facts: dict[str, Any] = {
            "status": status,
            "reason": report.failure,
            "curve": report.curve,
            "seconds": report.seconds,
            "label_words": report.label_words,
            "unparsed_replies": report.unparsed_replies,
        }
        if job.is_export:
            self._on_record(record := self._record(job, report.worker, **facts))
            return record
        if self._plan.own and report.dev_logits is not None:
            facts["dev_logits"] = report.dev_logits.tolist()
        if report.out_of_time:  # a complete run of another config, which this search will ask for as `job`
            step = report.curve[-1].step
            trial = replace(job.trial, config=job.trial.config.model_copy(update={"stop_after": step}))
            facts["reason"] = f"the budget ended it at update {step}"
            record = self._store(self._record(replace(job, trial=trial), report.worker, **facts))
            self._ledger.add(record, self._cut_short_key(job))
            return record
        if job.keeps_best:  # it ran in full, so it is its own search trial too
            self._store(self._record(Job(job.trial, job.threads), report.worker, **facts))
        if report.test_logits is not None:
            facts["test"] = score(self._test_rows(job).labels, report.test_logits)
            facts["test_probabilities"] = probabilities(
                report.test_logits, self._plan.task.multilabel
            ).tolist()
        record = self._record(job, report.worker, **facts)
        if not job.is_baseline:
            return self._store(record)
        self._plan.folder.baselines.add(record)
        return record

    def add_crash(self, job: Job, reason: str) -> Record:
        """A crash says nothing about the trial, so it stays out of the ledger and runs again next time."""
        record = self._record(job, {}, status="crashed", reason=reason)
        if not job.is_baseline:
            self.trained.add(record.key)
            self._on_record(record)
        return record

    def _test_rows(self, job: Job) -> Rows:
        return self._baseline.rows if job.is_baseline else self._plan.inputs.splits[job.trial.seed].test

    def _cut_short_key(self, job: Job) -> str:
        """Being cut short depends on the rivals or the budget, so only the very same search may reuse it."""
        return digest([self.key(job), self._search, [evaluation.model_dump() for evaluation in job.rival]])

    def _record(self, job: Job, worker: dict[str, str], **facts: Any) -> Record:
        trial = job.trial
        provenance = {
            "train_rows": trial.train.fingerprint,
            "dev_rows": trial.dev.fingerprint,
            "model_revision": trial.model_revision,
            "precision": trial.precision,
        }
        if job.is_final and not job.is_export:
            provenance["test_rows"] = self._test_rows(job).fingerprint
        return Record(
            key=self._cut_short_key(job) if facts["status"] == "pruned" else self.key(job),
            stage=job.stage,
            seed=trial.seed,
            config=trial.config,
            finished_at=time.time(),
            provenance=provenance | worker | self._versions,
            **facts,
        )

    def _store(self, record: Record) -> Record:
        self._ledger.add(record)
        self.trained.add(record.key)
        self._on_record(record)
        return record

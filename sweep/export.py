"""Brings the sweep's model from a worker into the output folder."""

import math
import shutil
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sweep.choice import FEWEST_REFIT_UPDATES, best_on_average, refit_config
from sweep.ledger import Record, winner_of
from sweep.plan import Plan
from sweep.pyfunc import start_pyfunc_folder
from trainables import storage
from trainables.card import CARD, Card
from trainables.errors import resumable
from trainables.metrics import score
from trainables.rows import NO_ROWS, digest
from trainables.trial import Job, Report, Trial


@dataclass
class Exporter:
    """For a built-in task, the final run of the best dev trial. For own rows, a refit on all of them."""

    plan: Plan
    trials: Callable[[], list[Record]]  # of all seeds, so far
    _staged_merit: tuple[float, str] = (-math.inf, "")
    _outcome: str = ""

    def may_keep(self, winner: Record | None) -> bool:
        """Whether a final run should send its weights, which saves training the model again."""
        return (
            self.plan.exports and not self.plan.own and (winner is None or winner is winner_of(self.trials()))
        )

    def flow(self) -> Generator[list[Job], list[Record], None]:
        """Once every seed has finished."""
        job = self._job()
        if not self._stored(job):
            [record] = yield [job]
            self._outcome = f"{record.status}: {record.reason}"

    def receive(self, job: Job, report: Report, record: Record) -> None:
        from trainables.calibration import fit_temperature

        assert report.weights
        merit = math.inf if job.is_export else record.merit, job.trial.key
        if merit < self._staged_merit:
            return
        self._staged_merit, plan, trial = merit, self.plan, job.trial
        labels, logits = trial.dev.labels, report.dev_logits
        test = plan.own.rows("test") if plan.own else NO_ROWS
        if plan.own:  # the refit has seen every row, so its config's trials stand in for it
            chosen = best_on_average(self.trials())
            labels = sum((plan.inputs.splits[each.seed].dev.labels for each in chosen), ())
            logits = np.concatenate([np.array(each.dev_logits) for each in chosen])
        assert logits is not None
        card = Card(
            labels=plan.task.labels,
            text_columns=plan.text_columns,
            multilabel=plan.task.multilabel,
            config=report.weights.config,
            precision=trial.precision,
            temperature=fit_temperature(labels, logits),
            key=self._key(trial),
            pretrained=plan.identity.model,
            revision=trial.model_revision,
            seed=trial.seed,
            rows=len(trial.train),
            updates=record.best.step if job.stop_at is None else job.stop_at,
        )
        if test and report.test_logits is not None:
            scores = score(test.labels, report.test_logits / card.temperature)
            card = card.model_copy(update={"test": scores})
        _write(plan.folder.staged_model, card, report.weights.files)

    def result(self) -> tuple[Card, Path]:
        """The model's card, and where the model is: in its place already, or staged."""
        if stored := self._stored(self._job()):
            return stored
        raise resumable(f"The run that makes the model {self._outcome}")

    def _job(self) -> Job:
        plan, allocation = self.plan, self.plan.allocation
        if not plan.own:
            best = winner_of(self.trials())
            assert best
            trial, threads = plan.inputs.trial(best.seed, best.config), plan.threads_to_repeat(best)
            return Job(trial, threads, (), stop_at=best.best.step, ships=True, is_export=True)
        chosen, rows = best_on_average(self.trials()), plan.own.all_rows
        config = refit_config(chosen, len(plan.split.train), len(rows), FEWEST_REFIT_UPDATES)
        trial = plan.inputs.refit(min(each.seed for each in chosen), config, rows)
        threads, texts = allocation.threads_of_last_run(0, 1), plan.own.rows("test").texts
        return Job(trial, threads, texts, stop_at=config.last_step(len(rows)), ships=True, is_export=True)

    def _key(self, trial: Trial) -> str:
        plan, facts = self.plan, [trial.key, *self.plan.task.labels, *self.plan.text_columns]
        if plan.own:
            facts += [plan.own.rows("test").fingerprint, *(r.key for r in best_on_average(self.trials()))]
        return digest(facts)

    def _stored(self, job: Job) -> tuple[Card, Path] | None:
        for path in (self.plan.folder.model, self.plan.folder.staged_model):
            with suppress(FileNotFoundError, storage.Damaged):
                if (card := Card.read(path)).key == self._key(job.trial):
                    return card, path
        return None


def _write(folder: Path, card: Card, files: dict[str, np.ndarray]) -> None:
    """The card goes first and comes last, so that a folder that has one is whole."""
    (folder / CARD).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    start_pyfunc_folder(folder, card)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        storage.write_whole(folder / name, content.data)
    storage.save(card, folder / CARD)

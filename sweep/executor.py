"""Runs a backlog on Ray Tune. Search and final runs share one `fit`, so workers stay warm between them."""

import os
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.experiment import Trial

from sweep.backlog import Backlog, Ticket
from sweep.checkpoint import Checkpoint
from sweep.crashes import Crash
from sweep.endpoint import Endpoint
from sweep.memory import ModelSize
from sweep.placement import Placer
from sweep.plan import Plan
from sweep.progress import Progress
from sweep.schedulers import AshaPerSeed, Race
from sweep.tune_patches import patched_tune
from trainables.errors import SweepFailed, first_line, resumable
from trainables.shipment import Shipment
from trainables.trial import Report
from trainables.tune import Worker
from trainables.tune_chat import Asker

_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the ledger is the record,
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # and resumes a sweep
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's would return as if the sweep had finished
}
_NO_ROOM = (
    "out of memory, even alone and with activation checkpointing. Lower batch_size and raise accumulation, "
    "or lower max_length"
)
_MOST_LOSSES = 5  # of one job's workers; by then the job itself is the likely cause
_NODE_CHECK_SECONDS = 5


@dataclass
class _Driver:
    backlog: Backlog
    placer: Placer
    progress: Progress
    running: dict[str, Ticket] = field(default_factory=dict)
    losses: Counter[str] = field(default_factory=Counter)  # by trial
    # The driver's own, such as a full disk. If a callback raised it, Tune would blame the trial.
    error: Exception | None = None

    def __reduce__(self) -> Any:
        """Tune pickles its searcher and callbacks for a restore that we never ask for."""
        return tuple, ()


class _Feed(tune.search.Searcher):
    def __init__(self, driver: _Driver) -> None:
        super().__init__()
        self._driver = driver

    def suggest(self, trial_id: str) -> Any:
        backlog = self._driver.backlog
        if self._driver.error:
            return self.FINISHED
        if len(self._driver.running) >= self._driver.placer.most_handed_out:
            return None
        if not (ticket := backlog.take()):
            return self.FINISHED if backlog.finished else None
        self._driver.running[trial_id] = ticket
        return {"job": ticket.job, "placement": self._driver.placer.place(ticket.job)}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """Left to `_Collect`, which also sees the error."""

    def save(self, checkpoint_path: str) -> None:
        """The ledger holds all that a search needs to go on."""


class _StopOnError(tune.Stopper):
    def __init__(self, driver: _Driver) -> None:
        self._driver = driver

    def __call__(self, trial_id: str, result: dict) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._driver.error is not None


class _Collect(tune.Callback):
    def __init__(self, driver: _Driver) -> None:
        self._driver = driver
        self._next_node_check = 0.0

    def on_step_end(self, iteration: int, trials: list, **_: Any) -> None:
        if time.monotonic() < self._next_node_check:
            return
        self._next_node_check = time.monotonic() + _NODE_CHECK_SECONDS
        offers = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        for request in {trial.placement_group_factory for trial in trials if trial.status == Trial.PENDING}:
            wanted = request.required_resources
            if not any(all(offer.get(name, 0) >= wanted[name] for name in wanted) for offer in offers):
                needs = " and ".join(f"{amount:.3g} {name}" for name, amount in wanted.items())
                self._driver.progress.say_once(f"Waiting for a node with {needs} to join the cluster.")

    def on_trial_result(self, iteration: int, trials: list, trial: Trial, result: dict, **_: Any) -> None:
        report: Report = result["report"]
        self._driver.progress.on_report(self._driver.running[trial.trial_id].job, report)
        if report.card_bytes:
            self._driver.placer.note_card(report.card_bytes)

    def on_trial_complete(self, iteration: int, trials: list, trial: Trial, **_: Any) -> None:
        report: Report = trial.last_result["report"]
        if report.out_of_memory:
            if not self._retry_with_more_room(trial):
                self._finish(trial, _NO_ROOM)
            return
        if report.peak_bytes:
            self._driver.placer.note_peak(trial.config["job"], trial.config["placement"], report.peak_bytes)
        self._finish(trial, report)

    def on_trial_error(self, iteration: int, trials: list, trial: Trial, **_: Any) -> None:
        driver, crash = self._driver, Crash.of(trial)
        if crash.out_of_memory and self._retry_with_more_room(trial):
            return
        if not (crash.raised or crash.out_of_memory):
            self._retry_after_loss(trial, crash)
        elif trial.config["placement"].cuda_graphs:  # a failed capture can leave a process unable to go on
            self._retry_without_graphs(trial, crash)
        elif crash.in_setup:  # its node would fail trial after trial, and the few left would win
            driver.error = resumable(f"A worker could not start: {crash.reason}")
        else:
            self._finish(trial, _NO_ROOM if crash.out_of_memory else crash.reason)

    def _retry_with_more_room(self, trial: Trial) -> bool:
        self._driver.progress.say_once("A trial ran out of memory. Such trials run again with more room.")
        if enlarged := self._driver.placer.enlarge(trial.config["job"], trial.config["placement"]):
            self._retry(trial)
        return enlarged

    def _retry_after_loss(self, trial: Trial, crash: Crash) -> None:
        driver, job, placement = self._driver, trial.config["job"], trial.config["placement"]
        driver.progress.say_once("A worker was lost. Its trial runs again.")
        driver.losses[job.trial.key] += 1
        if (losses := driver.losses[job.trial.key]) >= _MOST_LOSSES:
            self._finish(trial, f"{losses} workers died on it: {crash.reason}")
        elif losses == 1 or crash.node_lost:
            self._retry(trial)
        elif placement.cuda_graphs:
            self._retry_without_graphs(trial, crash)
        else:
            driver.placer.enlarge(job, placement)  # the kernel does not say when it kills for memory
            self._retry(trial)

    def _retry_without_graphs(self, trial: Trial, crash: Crash) -> None:
        self._driver.placer.cuda_graphs = False
        self._driver.progress.on_graphs(f"off: a worker crashed with {crash.reason}")
        self._retry(trial)

    def _retry(self, trial: Trial) -> None:
        self._driver.backlog.put(self._driver.running.pop(trial.trial_id))

    def _finish(self, trial: Trial, outcome: Report | str) -> None:
        """With its last report, or the reason for its crash."""
        ticket = self._driver.running.pop(trial.trial_id)
        job, recorder = ticket.job, ticket.recorder
        try:
            record = (
                recorder.add_crash(job, outcome) if isinstance(outcome, str) else recorder.add(job, outcome)
            )
            self._driver.backlog.finish(ticket, record)
        except Exception as error:
            self._driver.error = error
        # Tune keeps every trial to the end, and with it two copies of the job's rows.
        history = trial.run_metadata
        for held in (
            trial.config,
            trial.evaluated_params,
            history.last_result,
            history.metric_analysis,
            history.metric_n_steps,
        ):
            held.clear()


def _trainable(checkpoint: Checkpoint, on_cluster: bool) -> Any:
    """Its parameters stay in Ray's object store, so no file gets an endpoint's key."""
    if isinstance(checkpoint, Endpoint):
        return tune.with_parameters(Asker, chat=checkpoint.chat)
    files = checkpoint.files if on_cluster else ()
    return tune.with_parameters(Worker, model=Shipment.of(checkpoint.folder, checkpoint.revision, files))


def execute(plan: Plan, backlog: Backlog, progress: Progress) -> None:
    """The backlog may hold the jobs of several plans that have this one's model and allocation."""
    allocation, checkpoint = plan.allocation, plan.inputs.checkpoint
    driver = _Driver(backlog, Placer(allocation, ModelSize.of(checkpoint)), progress)
    # With as many trials waiting as run, a worker that finishes is reused instead of torn down.
    environment = _ENVIRONMENT | {"TUNE_MAX_PENDING_TRIALS_PG": str(allocation.most_at_once)}
    with (
        patched_tune(),
        patch.dict(os.environ, environment),
        tempfile.TemporaryDirectory() as scratch,
    ):
        tune.Tuner(
            _trainable(checkpoint, plan.on_cluster),
            tune_config=tune.TuneConfig(
                search_alg=_Feed(driver),
                scheduler=AshaPerSeed() if plan.strategy.scheduler == "asha" else Race(),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                callbacks=[_Collect(driver)],
                stop=_StopOnError(driver),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()
    if isinstance(driver.error, SweepFailed):
        raise driver.error
    if driver.error:
        raise resumable(f"Could not record a finished run: {first_line(driver.error)}") from driver.error

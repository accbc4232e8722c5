"""Runs a backlog on Ray Tune. Search and final runs share one `fit`, so workers stay warm between them."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler

from sweep.auto import loses_race
from sweep.backlog import Backlog, Ticket
from sweep.ledger import Record
from sweep.local_ray import local_ray
from sweep.memory import ModelSize
from sweep.placement import Placer
from sweep.plan import Plan
from sweep.recorder import Recorder
from trainables.errors import SweepFailed, first_line
from trainables.trial import Job, Report
from trainables.tune import Worker

_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the ledger is the record,
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # and resumes a sweep
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's would return as if the sweep had finished
}
_NO_ROOM = (
    "out of memory, even alone and with activation checkpointing. Lower batch_size and raise accumulation, "
    "or lower max_length"
)


@dataclass
class _Driver:
    backlog: Backlog
    recorder: Recorder
    placer: Placer
    on_report: Callable[[Job, Report], None]
    running: dict[str, Ticket] = field(default_factory=dict)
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

    def on_trial_result(self, iteration: int, trials: list, trial: Trial, result: dict, **_: Any) -> None:
        self._driver.on_report(self._driver.running[trial.trial_id].job, result["report"])

    def on_trial_complete(self, iteration: int, trials: list, trial: Trial, **_: Any) -> None:
        report: Report = trial.last_result["report"]
        if report.out_of_memory:
            self._retry(trial)
            return
        if report.peak_bytes:
            self._driver.placer.note_peak(trial.config["job"], trial.config["placement"], report.peak_bytes)
        self._finish(trial, self._driver.recorder.add, report)

    def on_trial_error(self, iteration: int, trials: list, trial: Trial, **_: Any) -> None:
        # Under a heading, the file holds a traceback, or Ray's account of how the worker died.
        lines = Path(trial.error_file).read_text().splitlines()[1:]
        if any(sign in line for line in lines for sign in ("OutOfMemoryError", "low on memory")):
            self._retry(trial)
            return
        reason = next((line for line in reversed(lines) if re.match(r"[\w.]+Error\b", line)), lines[0])
        driver = self._driver
        if trial.config["placement"].cuda_graphs:  # a failed capture can leave a process unable to go on
            driver.placer.cuda_graphs = False
            notice = Report((), False, 0, {"cuda_graphs": f"off: a worker crashed with {reason}"})
            driver.on_report(trial.config["job"], notice)
            driver.backlog.put(driver.running.pop(trial.trial_id))
        else:
            self._finish(trial, driver.recorder.add_crash, reason)

    def _retry(self, trial: Trial) -> None:
        driver = self._driver
        if driver.placer.enlarge(trial.config["job"], trial.config["placement"]):
            driver.backlog.put(driver.running.pop(trial.trial_id))
        else:
            self._finish(trial, driver.recorder.add_crash, _NO_ROOM)

    def _finish(self, trial: Trial, record: Callable[[Job, Any], Record], outcome: Report | str) -> None:
        ticket = self._driver.running.pop(trial.trial_id)
        try:
            self._driver.backlog.finish(ticket, record(ticket.job, outcome))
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


class _Race(FIFOScheduler):
    """Ends a trial that loses to its rival. That has finished, so the verdict never depends on timing."""

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict) -> str:
        job: Job = trial.config["job"]
        lost = job.rival and loses_race(result["report"].curve, job.rival, job.trial.config.metric)
        return self.STOP if lost else self.CONTINUE


class _AshaPerSeed(FIFOScheduler):
    """Each seed has its own dev rows, so its trials compete only with each other. Finals never compete."""

    def __init__(self) -> None:
        super().__init__()
        self._by_seed: dict[int, ASHAScheduler] = defaultdict(_new_asha)

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._by_seed[trial.config["job"].trial.seed].on_trial_add(tune_controller, trial)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict) -> str:
        job: Job = trial.config["job"]
        if job.is_final:
            return self.CONTINUE
        return self._by_seed[job.trial.seed].on_trial_result(tune_controller, trial, result)


def _new_asha() -> ASHAScheduler:
    """The best third goes on after evaluations 1, 3, 9 and so on."""
    return ASHAScheduler(metric="merit", mode="max", max_t=3**15, grace_period=1, reduction_factor=3)


def _request(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    return tune.PlacementGroupFactory([{"CPU": config["placement"].cpus, "GPU": config["placement"].gpus}])


def execute(
    plan: Plan, backlog: Backlog, recorder: Recorder, on_report: Callable[[Job, Report], None]
) -> None:
    allocation = plan.allocation
    driver = _Driver(backlog, recorder, Placer(allocation, ModelSize.of(plan.inputs.checkpoint)), on_report)
    # With as many trials waiting as run, a worker that finishes is reused instead of torn down.
    environment = _ENVIRONMENT | {"TUNE_MAX_PENDING_TRIALS_PG": str(allocation.most_at_once)}
    with (
        local_ray(allocation.machine),
        patch.dict(os.environ, environment),
        tempfile.TemporaryDirectory() as scratch,
    ):
        tune.Tuner(
            tune.with_resources(Worker, _request),
            param_space={"model_folder": str(plan.inputs.checkpoint.folder)},
            tune_config=tune.TuneConfig(
                search_alg=_Feed(driver),
                scheduler=_AshaPerSeed() if plan.strategy.scheduler == "asha" else _Race(),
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
    if isinstance(driver.error, SweepFailed):  # a budget that is too short
        raise driver.error
    if driver.error:
        raise SweepFailed(
            f"Could not record a finished run: {first_line(driver.error)}. Earlier runs are kept: mend the "
            "cause and repeat the command."
        ) from driver.error

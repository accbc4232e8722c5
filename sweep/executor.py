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

from sweep.backlog import Backlog, Ticket
from sweep.ledger import Record
from sweep.local_ray import local_ray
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


@dataclass
class _Driver:
    backlog: Backlog
    recorder: Recorder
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
        if not backlog.ready:
            return self.FINISHED if backlog.finished else None
        ticket = self._driver.running[trial_id] = backlog.ready.popleft()
        return {"job": ticket.job}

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
        self._finish(trial, self._driver.recorder.add, trial.last_result["report"])

    def on_trial_error(self, iteration: int, trials: list, trial: Trial, **_: Any) -> None:
        # Under a heading, the file holds a traceback, or Ray's account of how the worker died.
        lines = Path(trial.error_file).read_text().splitlines()[1:]
        reason = next((line for line in reversed(lines) if re.match(r"[\w.]+Error\b", line)), lines[0])
        self._finish(trial, self._driver.recorder.add_crash, reason)

    def _finish(self, trial: Trial, record: Callable[[Job, Any], Record], outcome: Report | str) -> None:
        ticket = self._driver.running.pop(trial.trial_id)
        try:
            self._driver.backlog.finish(ticket, record(ticket.job, outcome))
        except Exception as error:
            self._driver.error = error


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


def execute(
    plan: Plan, backlog: Backlog, recorder: Recorder, on_report: Callable[[Job, Report], None]
) -> None:
    allocation, driver = plan.allocation, _Driver(backlog, recorder, on_report)
    # With as many trials waiting as run, a worker that finishes is reused instead of torn down.
    environment = _ENVIRONMENT | {"TUNE_MAX_PENDING_TRIALS_PG": str(allocation.concurrent)}
    with (
        local_ray(allocation.machine),
        patch.dict(os.environ, environment),
        tempfile.TemporaryDirectory() as scratch,
    ):
        tune.Tuner(
            tune.with_resources(Worker, {"cpu": allocation.cpus, "gpu": allocation.gpus}),
            param_space={"model_folder": str(plan.inputs.checkpoint.folder)},
            tune_config=tune.TuneConfig(
                search_alg=_Feed(driver),
                scheduler=_AshaPerSeed() if plan.strategy.scheduler == "asha" else None,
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
    if driver.error:
        raise SweepFailed(
            f"Could not record a finished run: {first_line(driver.error)}. Earlier runs are kept: mend the "
            "cause and repeat the command."
        ) from driver.error

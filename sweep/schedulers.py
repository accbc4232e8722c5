"""The Tune schedulers that end trials early."""

from collections import defaultdict
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler

from sweep.auto import loses_race
from trainables.trial import Job


class Race(FIFOScheduler):
    """Ends a trial that loses to its rival. That has finished, so the verdict never depends on timing."""

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict) -> str:
        job: Job = trial.config["job"]
        lost = job.rival and loses_race(result["report"].curve, job.rival, job.trial.config.metric)
        return self.STOP if lost else self.CONTINUE


class AshaPerSeed(FIFOScheduler):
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

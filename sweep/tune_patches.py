"""Changes to Tune's internals, which it has no settings for."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import RayActorError, RayTaskError
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial

_task_failed, _reuse_actor = RayActorManager._actor_task_failed, TuneController._maybe_reuse_cached_actor
_step = TuneController.step


@contextmanager
def patched_tune() -> Iterator[None]:
    with (
        patch.object(RayActorManager, "_actor_task_failed", _report_as_a_death),
        patch.object(TuneController, "_maybe_reuse_cached_actor", _spare_starting_workers),
        patch.object(TuneController, "step", _step_or_release_workers),
        # It would warn, for each trial, of the result files that we have turned off.
        patch.object(logging.getLogger("ray.tune.analysis.experiment_analysis"), "disabled", True),
    ):
        yield


def _step_or_release_workers(controller: TuneController) -> None:
    """After Ctrl-C, Tune's workers would hold on to the cores of a Ray that outlives the sweep."""
    try:
        _step(controller)
    except (KeyboardInterrupt, SystemExit):
        controller._actor_manager.cleanup()
        raise


def _report_as_a_death(manager: RayActorManager, tracked_actor_task: Any, exception: Exception) -> None:
    """Tune ends the whole `fit` on Ray's other errors: a kill by the memory monitor, or a lost result."""
    if not isinstance(exception, RayActorError | RayTaskError):
        exception = RayActorError(error_msg=f"{type(exception).__name__}: {exception}")
    _task_failed(manager, tracked_actor_task, exception)


def _spare_starting_workers(controller: TuneController, trial: Trial) -> bool:
    """Tune gives a free worker to the oldest pending trial, and ends the one that was starting for it.

    Where trials finish more often than a worker takes to start, a new node would never get going.
    """
    request: Any = trial.placement_group_factory
    manager, own = controller._actor_manager, controller._trial_to_actor.get(trial)
    is_starting = own and manager.is_actor_started(own) and trial not in controller._resetting_trials
    if is_starting and controller._actor_cache.has_cached_object(request):
        if without_room := manager._resource_request_to_pending_actors[request]:
            _reuse_actor(controller, controller._actor_to_trial[without_room[0]])
            return False
        if controller._resources_to_pending_trials[request] - controller._staged_trials:
            return False  # Tune is about to stage one of these on the free worker
    return _reuse_actor(controller, trial)

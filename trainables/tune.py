"""The training loop as a Ray Tune trainable."""

import time
from typing import Any

import torch
from ray import tune

from trainables.device import default_device, keep_freed_memory
from trainables.ranking import FAILED_MERIT, best_evaluation, merit
from trainables.trial import Job, Report


class Worker(tune.Trainable):
    """Loads the model once and runs job after job on it. One Tune iteration is one dev evaluation."""

    def setup(self, config: dict[str, Any]) -> None:
        # Here, so that the driver can name this class without waiting for transformers.
        from trainables.backbone import Backbone

        device = default_device()
        if device.type == "cpu":
            keep_freed_memory()
        self._backbone = Backbone.load(config["model_folder"], device)
        self._description = {
            "device": torch.cuda.get_device_name() if device.type == "cuda" else "cpu",
            "batching": "packed" if self._backbone.packed else "padded",
        }
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._job: Job = new_config["job"]
        torch.set_num_threads(self._job.threads)
        self._description["threads"] = str(self._job.threads)
        self._training: Any = None
        self._seconds = 0.0
        return True

    def step(self) -> dict[str, Any]:
        from trainables.loop import Diverged, Training
        from trainables.metrics import score

        job, started = self._job, time.perf_counter()
        if self._training is None:
            self._training = Training(
                self._backbone, job.trial, score, keep_best=job.is_final, stop_at=job.stop_at
            )
        training, failure, test_logits = self._training, None, None
        try:
            training.advance()
        except Diverged as error:  # reported, because raising would cost the warm worker
            failure = str(error)
        if training.done and job.is_final:
            test_logits = training.classifier.predict(job.test_texts)
        self._seconds += time.perf_counter() - started

        done, metric = training.done or failure is not None, job.trial.config.metric
        return {
            "done": done,
            "merit": FAILED_MERIT if failure else merit(best_evaluation(training.curve, metric).dev, metric),
            "report": Report(
                tuple(training.curve), done, self._seconds, self._description, failure, test_logits
            ),
        }

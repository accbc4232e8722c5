"""The training loop as a Ray Tune trainable."""

import gc
import time
from importlib.metadata import version
from typing import Any

import ray
import torch
from ray import tune

from trainables.device import cap_gpu_memory, default_device, is_out_of_memory, prepare_process
from trainables.errors import InputError, first_line
from trainables.ranking import FAILED_MERIT, best_evaluation, merit
from trainables.shipment import Shipment
from trainables.trial import Job, Placement, Report


class Worker(tune.Trainable):
    """Loads the model once and runs job after job on it. One Tune iteration is one dev evaluation."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory(
            [{"CPU": config["placement"].cpus, "GPU": config["placement"].gpus}]
        )

    def setup(self, config: dict[str, Any], model: Shipment) -> None:  # type: ignore[override]
        # Here, so that the driver can name this class without waiting for transformers.
        from trainables.backbone import Backbone
        from trainables.graphs import cuda_capture

        # A cluster's Ray may leave the cards visible to a trial that asked for none.
        device = default_device() if config["placement"].gpus else torch.device("cpu")
        prepare_process(device)
        self._backbone = Backbone.load(str(model.folder_here()), device)
        self._on_gpu = device.type == "cuda"
        if self._on_gpu and config["placement"].cuda_graphs:
            self._backbone.use_graphs(cuda_capture())
        self._where = {
            "node": ray.util.get_node_ip_address(),
            "device": torch.cuda.get_device_name() if self._on_gpu else "cpu",
            **{name: version(name) for name in ("torch", "transformers")},
        }
        self.reset_config(config)
        gc.freeze()  # a full collection would otherwise walk through all of torch and transformers

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._job: Job = new_config["job"]
        self._placement: Placement = new_config["placement"]
        self._training: Any = None
        self._seconds = 0.0
        torch.set_num_threads(self._job.threads)
        self._backbone.recompute_activations(self._placement.recompute)
        if not self._placement.cuda_graphs:
            self._backbone.graphs = None
        if self._on_gpu:
            torch.cuda.reset_peak_memory_stats()
            if self._placement.capped:
                cap_gpu_memory(self._placement.gpus)
        return True

    def step(self) -> dict[str, Any]:
        from trainables.loop import Diverged

        started = time.perf_counter()
        outcome: dict[str, Any]
        # Failures that are to be expected are reported, because raising would cost the warm worker.
        try:
            outcome = self._advance()
        except Diverged as error:
            outcome = {"done": True, "failure": str(error)}
        except InputError as error:  # such as a model without a head, which the sweep itself does not need
            if not self._job.is_baseline:
                raise
            outcome = {"done": True, "failure": str(error)}
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            outcome = {"done": True, "failure": first_line(error), "out_of_memory": True}
        self._seconds += time.perf_counter() - started

        curve = tuple(self._training.curve) if self._training else ()
        report = Report(curve, seconds=self._seconds, worker=self._description(), **outcome)
        metric = self._job.trial.config.metric
        return {
            "done": report.done,
            "merit": FAILED_MERIT if report.failure else merit(best_evaluation(curve, metric).dev, metric),
            "report": report,
        }

    def _advance(self) -> dict[str, Any]:
        from trainables.ensemble import start_training
        from trainables.export import packed_weights
        from trainables.metrics import score

        job = self._job
        if self._training is None:
            self._training = start_training(
                self._backbone,
                job.trial,
                score,
                keep_best=job.keeps_best,
                stop_at=job.stop_at,
                seconds=job.seconds,
            )
        training = self._training
        training.advance()
        outcome = {"done": training.done, "out_of_time": training.out_of_time}
        outcome["dev_logits"] = training.dev_logits
        if job.trial.config.search_label_words:
            outcome["label_words"] = training.classifier.config.label_words
        if training.done and job.test_texts:
            torch.set_num_threads(job.test_threads or job.threads)
            outcome["test_logits"] = training.classifier.predict(job.test_texts)
        if training.done and job.ships:
            outcome["weights"] = packed_weights(training.classifier)
        if self._on_gpu:
            outcome["peak_bytes"] = torch.cuda.max_memory_allocated()
            outcome["card_bytes"] = torch.cuda.get_device_properties(0).total_memory
        return outcome

    def _description(self) -> dict[str, str]:
        backbone = self._backbone
        description = {
            **self._where,
            "batching": "packed" if backbone.packed else "padded",
            "threads": str(self._job.threads),
        }
        if self._training:
            description |= {name: f"{seconds:.3g}" for name, seconds in self._training.quickest.items()}
        if self._placement.recompute:
            description["activations"] = "recomputed"
        if self._placement.cuda_graphs:
            refusal = backbone.graphs.refusal if backbone.graphs else "they need packed rows on a GPU"
            description["cuda_graphs"] = f"off: {refusal}" if refusal else "on"
        return description

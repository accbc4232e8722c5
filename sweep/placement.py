"""What each job asks Ray for, revised by what the workers measure and by running out of memory."""

import math
from dataclasses import replace

from sweep.hardware import Allocation
from sweep.memory import ModelSize, trial_bytes
from trainables.trial import Job, Placement


class Placer:
    def __init__(self, allocation: Allocation, model: ModelSize) -> None:
        self._allocation, self._model = allocation, model
        self.cuda_graphs = allocation.asked.cuda_graphs
        self._correction: float | None = None  # the highest ratio of a measured peak to its estimate
        self._enlarged: dict[str, Placement] = {}  # by trial, so that its final run starts where it ended

    @property
    def most_handed_out(self) -> float:
        """Until a card's size is known, each job takes a whole one, so few are placed ahead."""
        allocation = self._allocation
        unsized = allocation.device == "cuda" and not (allocation.gpu_memory or allocation.asked.gpus)
        return 2 * allocation.at_once(1) if unsized else math.inf

    def place(self, job: Job) -> Placement:
        allocation = self._allocation
        placement = self._enlarged.get(job.trial.key) or Placement(
            cpus=allocation.cpus,
            gpus=allocation.gpu_share(self._estimate(job), self._correction or 1),
            capped=allocation.asked.gpus is None,
        )
        return replace(placement, cuda_graphs=self.cuda_graphs)

    def note_peak(self, job: Job, placement: Placement, peak_bytes: int) -> None:
        if not placement.recompute:
            self._correction = max(self._correction or 0, peak_bytes / self._estimate(job))

    def note_card(self, card_bytes: int) -> None:
        """A node that joined after planning may bring the first card, or a smaller one."""
        smallest = min(self._allocation.gpu_memory or card_bytes, card_bytes)
        self._allocation = replace(self._allocation, gpu_memory=smallest)

    def enlarge(self, job: Job, failed: Placement) -> bool:
        """Give the job's next attempt more room, if there is any to give."""
        cpus = self._allocation.most_cpus
        if 0 < failed.gpus < 1:
            shares = self._allocation.gpu_shares(self._correction or 1)
            larger = replace(failed, gpus=next((share for share in shares if share > failed.gpus), 1))
        elif not failed.gpus and cpus // failed.cpus > 1:
            larger = replace(failed, cpus=cpus)  # so that it runs alone; its threads, and so its result, stay
        elif not failed.recompute:
            larger = replace(failed, recompute=True)
        else:
            return False
        self._enlarged[job.trial.key] = larger
        return True

    def _estimate(self, job: Job) -> int:
        trial = job.trial
        return trial_bytes(self._model, trial.config, trial.train, trial.precision, job.keeps_best)

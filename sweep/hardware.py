"""What this machine has, and each trial's share of it."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import torch
from pydantic import BaseModel

from trainables.device import CUDA_CONTEXT_BYTES, best_precision, default_device
from trainables.errors import InputError

_WORKER_BYTES = 1 << 30  # a worker's libraries
_DRIVER_BYTES = 2 << 30  # this process and Ray's own
_SLACK = 1.2  # allocators hold more than the tensors that are alive
_MOST_PER_CARD = 8  # each is a process with its own context, and the card only takes turns among them


@dataclass(frozen=True)
class Machine:
    cpus: int
    gpus: int
    memory: int
    gpu_memory: int = 0  # of the smallest card

    @classmethod
    def detect(cls) -> "Machine":
        # Ray's own counts, since they respect a container's limits.
        from ray._common.utils import get_system_memory
        from ray._private.utils import get_num_cpus

        cards = [torch.cuda.get_device_properties(i).total_memory for i in range(torch.cuda.device_count())]
        return cls(int(get_num_cpus()), len(cards), get_system_memory(), min(cards, default=0))


class Share(BaseModel, frozen=True):
    """What the user asks for each trial. None means that the sweep chooses."""

    cpus: int | None = None
    gpus: float | None = None
    precision: str | None = None
    cuda_graphs: bool = False

    def check(self, machine: Machine) -> None:
        """Ray would wait for ever on a request that no node can meet."""
        if self.gpus and not 0.01 <= self.gpus <= 1:
            raise InputError(
                f"--gpus-per-trial is 0 or from 0.01 to 1, not {self.gpus:g}: a trial uses one card."
            )
        if self.gpus and not machine.gpus:
            raise InputError(f"--gpus-per-trial {self.gpus:g} needs a GPU, and this machine has none.")
        if self.cuda_graphs and not self.uses_gpu(machine):
            raise InputError("--cuda-graphs needs a GPU, and these trials would run on the CPU.")
        if self.cpus is not None and not 1 <= self.cpus <= machine.cpus:
            raise InputError(
                f"--cpus-per-trial is from 1 to this machine's {machine.cpus} CPUs, not {self.cpus}."
            )

    def uses_gpu(self, machine: Machine) -> bool:
        return bool(machine.gpus if self.gpus is None else self.gpus)

    def precision_on(self, machine: Machine) -> str:
        return self.precision or best_precision(
            default_device() if self.uses_gpu(machine) else torch.device("cpu")
        )


@dataclass(frozen=True)
class Allocation:
    machine: Machine
    asked: Share
    cpus: int
    precision: str
    most_per_card: int  # 0 on the CPU
    needs: tuple[int, int]  # the bytes of the smallest trial and of the largest

    @property
    def device(self) -> str:
        return "cuda" if self.most_per_card else "cpu"

    @property
    def most_at_once(self) -> int:
        return int(min(self.machine.cpus // self.cpus, self.machine.gpus * self.most_per_card or math.inf))

    def at_once(self, gpus: float) -> int:
        return int(min(self.most_at_once, self.machine.gpus * _per_card(gpus) if gpus else math.inf))

    def gpu_shares(self, correction: float = 1) -> list[float]:
        """The shares that trials ask for, smallest first. Few, since only equal requests reuse a worker."""
        if not self.most_per_card or self.asked.gpus:
            return [self.asked.gpus or 0]
        return sorted({self._fitting_share(need * correction) for need in self.needs})

    def gpu_share(self, need: float, correction: float = 1) -> float:
        shares = self.gpu_shares(correction)
        if len(shares) == 1 or self._fitting_share(need * correction) <= shares[0]:
            return shares[0]
        return shares[1]

    def threads_of_last_run(self, place: int, runs: int) -> int:
        """Where the runs do not fill their last wave, its members get the idle cores."""
        last_wave = runs % self.most_at_once
        if self.most_per_card or self.asked.cpus or place < runs - last_wave:
            return self.cpus
        return max(self.cpus, self.machine.cpus // last_wave)

    def _fitting_share(self, need: float) -> float:
        fitting = int(self.machine.gpu_memory // (need * _SLACK + CUDA_CONTEXT_BYTES))
        # Rounded down to Ray's resolution, so that the shares of one card add up to no more than 1.
        return 10_000 // max(1, min(fitting, self.most_per_card)) / 10_000


def allocate(
    machine: Machine, share: Share, trials: int, needs: Collection[int], weight_bytes: int
) -> Allocation:
    """For `trials` that can run at once. `needs` are their tensors' bytes, and the checkpoint is shared."""
    on_gpu, extremes = share.uses_gpu(machine), (min(needs, default=0), max(needs, default=0))
    worker = _WORKER_BYTES + (_WORKER_BYTES + weight_bytes if on_gpu else _SLACK * extremes[1])
    fitting = max(1, int((machine.memory - _DRIVER_BYTES - weight_bytes) // worker))
    wanted, per_card = max(1, min(trials, fitting, machine.cpus // (share.cpus or 1))), 0
    if on_gpu:
        # Never more on a card than it takes to run them all, or Ray would leave other cards idle.
        per_card = (
            _per_card(share.gpus) if share.gpus else min(math.ceil(wanted / machine.gpus), _MOST_PER_CARD)
        )
        wanted = min(wanted, machine.gpus * per_card)
    cpus = share.cpus or machine.cpus // wanted
    if share.cpus is None:
        cpus = max(cpus, machine.cpus // (fitting + 1) + 1)  # rounding down may have made room for too many
    return Allocation(machine, share, cpus, share.precision_on(machine), per_card, extremes)


def _per_card(gpus: float) -> int:
    return math.floor(1 / gpus + 1e-9)

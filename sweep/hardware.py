"""What this machine has, and each trial's share of it."""

import math
from dataclasses import dataclass

import torch
from pydantic import BaseModel

from trainables.device import best_precision, default_device
from trainables.errors import InputError

# A CPU worker holds weights, gradients, two AdamW moments, a final run's spare copy and the step's
# activations, besides its libraries. roberta-large peaks near this with DART on 32 short texts.
_WEIGHT_COPIES = 8
_WORKER_BYTES = 2 << 30


@dataclass(frozen=True)
class Machine:
    cpus: int
    gpus: int
    memory: int

    @classmethod
    def detect(cls) -> "Machine":
        # Ray's own counts, since they respect a container's limits.
        from ray._common.utils import get_system_memory
        from ray._private.utils import get_num_cpus

        return cls(int(get_num_cpus()), torch.cuda.device_count(), get_system_memory())


class Share(BaseModel, frozen=True):
    """What one trial gets. None means that the sweep chooses."""

    cpus: int | None = None
    gpus: float | None = None
    precision: str | None = None

    def check(self, machine: Machine) -> None:
        """Ray would wait for ever on a request that no node can meet."""
        if self.gpus and not 0.01 <= self.gpus <= 1:
            raise InputError(
                f"--gpus-per-trial is 0 or from 0.01 to 1, not {self.gpus:g}: a trial uses one card."
            )
        if self.gpus and not machine.gpus:
            raise InputError(f"--gpus-per-trial {self.gpus:g} needs a GPU, and this machine has none.")
        if self.cpus is not None and not 1 <= self.cpus <= machine.cpus:
            raise InputError(
                f"--cpus-per-trial is from 1 to this machine's {machine.cpus} CPUs, not {self.cpus}."
            )


@dataclass(frozen=True)
class Allocation:
    machine: Machine
    cpus: int
    gpus: float
    precision: str

    @property
    def concurrent(self) -> int:
        return int(min(self.machine.cpus // self.cpus, _gpu_slots(self.machine, self.gpus)))

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"


def allocate(machine: Machine, share: Share, trials: int, weight_bytes: int) -> Allocation:
    gpus = min(machine.gpus, 1) if share.gpus is None else share.gpus
    fitting = machine.memory // (_WORKER_BYTES + (1 if gpus else _WEIGHT_COPIES) * weight_bytes)
    wanted = max(1, int(min(trials, fitting, machine.cpus, _gpu_slots(machine, gpus))))
    cpus = share.cpus or machine.cpus // wanted
    if share.cpus is None and machine.cpus // cpus > fitting:  # rounding down made room for too many
        cpus = min(cpus + 1, machine.cpus)
    device = default_device() if gpus else torch.device("cpu")
    return Allocation(machine, cpus, gpus, share.precision or best_precision(device))


def _gpu_slots(machine: Machine, gpus: float) -> float:
    return machine.gpus * math.floor(1 / gpus + 1e-9) if gpus else math.inf

"""What the nodes have, and each trial's share of them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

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
    gpu_memory: int = 0  # of the smallest card, or 0 if that is not known yet
    cpu_precision: str = field(default_factory=lambda: best_precision(torch.device("cpu")))
    gpu_precision: str = field(default_factory=lambda: best_precision(default_device()))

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

    def check(self, nodes: Sequence[Machine]) -> None:
        """Ray would wait for ever on a request that no node can meet."""
        where = "this machine" if len(nodes) == 1 else "this cluster"
        if self.gpus and not 0.01 <= self.gpus <= 1:
            raise InputError(
                f"--gpus-per-trial is 0 or from 0.01 to 1, not {self.gpus:g}: a trial uses one card."
            )
        if self.gpus and not self.usable(nodes):
            raise InputError(f"--gpus-per-trial {self.gpus:g} needs a GPU, and {where} has none.")
        if self.cuda_graphs and not self.uses_gpu(nodes):
            raise InputError("--cuda-graphs needs a GPU, and these trials would run on the CPU.")
        most = max(node.cpus for node in self.usable(nodes))
        if self.cpus is not None and not 1 <= self.cpus <= most:
            raise InputError(f"--cpus-per-trial is from 1 to {most} on {where}, not {self.cpus}.")

    def uses_gpu(self, nodes: Sequence[Machine]) -> bool:
        return any(node.gpus for node in nodes) if self.gpus is None else bool(self.gpus)

    def usable(self, nodes: Sequence[Machine]) -> tuple[Machine, ...]:
        return tuple(node for node in nodes if node.gpus) if self.uses_gpu(nodes) else tuple(nodes)

    def precision_on(self, nodes: Sequence[Machine]) -> str:
        """One for all nodes, so that a result does not depend on where its trial lands."""
        on_gpu = self.uses_gpu(nodes)
        best = (node.gpu_precision if on_gpu else node.cpu_precision for node in self.usable(nodes))
        return self.precision or min(best, key=["fp32", "fp16", "bf16"].index)


@dataclass(frozen=True)
class Allocation:
    nodes: tuple[Machine, ...]  # those that can run a trial
    asked: Share
    cpus: int
    precision: str
    most_per_card: int  # 0 on the CPU
    gpu_memory: int  # of the smallest card known; with 0, a trial takes a whole card
    needs: tuple[int, int]  # the bytes of the smallest trial and of the largest

    @property
    def device(self) -> str:
        return "cuda" if self.most_per_card else "cpu"

    @property
    def most_cpus(self) -> int:
        return max(node.cpus for node in self.nodes)

    @property
    def most_at_once(self) -> int:
        return _slots(self.nodes, self.cpus, self.most_per_card)

    def at_once(self, gpus: float) -> int:
        return _slots(self.nodes, self.cpus, _per_card(gpus) if gpus else 0)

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
        """Where the runs do not fill their last wave, its members get a lone machine's idle cores."""
        last_wave = runs % self.most_at_once
        if self.most_per_card or self.asked.cpus or len(self.nodes) > 1 or place < runs - last_wave:
            return self.cpus
        return max(self.cpus, self.most_cpus // last_wave)

    def _fitting_share(self, need: float) -> float:
        fitting = int(self.gpu_memory // (need * _SLACK + CUDA_CONTEXT_BYTES))
        # Rounded down to Ray's resolution, so that the shares of one card add up to no more than 1.
        return 10_000 // max(1, min(fitting, self.most_per_card)) / 10_000


def allocate(
    nodes: Sequence[Machine], share: Share, trials: int, needs: Collection[int], weight_bytes: int
) -> Allocation:
    """For `trials` that can run at once. `needs` are their tensors' bytes, and the checkpoint is shared."""
    on_gpu, extremes = share.uses_gpu(nodes), (min(needs, default=0), max(needs, default=0))
    nodes = share.usable(nodes)
    worker = _WORKER_BYTES + (_WORKER_BYTES + weight_bytes if on_gpu else _SLACK * extremes[1])
    fitting = {node: max(1, int((node.memory - _DRIVER_BYTES - weight_bytes) // worker)) for node in nodes}
    room = sum(min(fitting[node], node.cpus // (share.cpus or 1)) for node in nodes)
    wanted, per_card = max(1, min(trials, room)), 0
    if on_gpu:
        # Never more on a card than it takes to run them all, or Ray would leave other cards idle.
        spread = math.ceil(wanted / sum(node.gpus for node in nodes))
        per_card = _per_card(share.gpus) if share.gpus else min(spread, _MOST_PER_CARD)
        wanted = min(wanted, _slots(nodes, 1, per_card))
    counts = range(max(node.cpus for node in nodes), 0, -1)
    widest = next(count for count in counts if _slots(nodes, count, per_card) >= wanted)
    # Cores are all that Ray counts, so they have to keep each node within its memory too.
    cpus = share.cpus or max(widest, *(node.cpus // (fitting[node] + 1) + 1 for node in nodes))
    card = min((node.gpu_memory for node in nodes if node.gpu_memory), default=0)
    return Allocation(nodes, share, cpus, share.precision_on(nodes), per_card, card, extremes)


def _slots(nodes: Sequence[Machine], cpus: int, per_card: int) -> int:
    return sum(min(node.cpus // cpus, node.gpus * per_card if per_card else node.cpus) for node in nodes)


def _per_card(gpus: float) -> int:
    return math.floor(1 / gpus + 1e-9)

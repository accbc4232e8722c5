"""From what the user asked for to what will run. Every mistake that can be seen beforehand is raised here."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from search_spaces.grid import Grid
from search_spaces.space import load_space
from sweep.checkpoint import Checkpoint, fetch_checkpoint, model_name
from sweep.data.draw import Split
from sweep.data.folds import Protocol, own_splits, protocol_of
from sweep.data.own import OwnData
from sweep.data.splits import LOCAL_SOURCES, load_splits, source_of
from sweep.data.tasks import Task, get_task
from sweep.folder import Folder, Identity
from sweep.hardware import Allocation, Machine, Share, allocate
from sweep.ledger import Record
from sweep.memory import ModelSize, trial_bytes
from sweep.request import DEFAULT_SPACE, Request
from sweep.search import Strategy
from trainables.config import TrialConfig
from trainables.errors import InputError
from trainables.rows import NO_ROWS, Rows
from trainables.template import TEXT_SLOTS
from trainables.trial import Trial


@dataclass(frozen=True)
class Inputs:
    """The rows and the model, once they are at hand."""

    splits: dict[int, Split]
    checkpoint: Checkpoint
    precision: str

    def trial(self, seed: int, config: TrialConfig) -> Trial:
        split = self.splits[seed]
        return Trial(config, split.train, split.dev, seed, self.checkpoint.revision, self.precision)

    def refit(self, seed: int, config: TrialConfig, rows: Rows) -> Trial:
        return Trial(config, rows, NO_ROWS, seed, self.checkpoint.revision, self.precision)


@dataclass(frozen=True)
class Plan:
    identity: Identity
    data_dir: Path | None
    folder: Folder
    grids: dict[int, Grid]  # of each seed that searches
    strategy: Strategy
    search_only: bool
    allocation: Allocation
    # A dry run has these only if they are on this machine already.
    splits: dict[int, Split] | None
    checkpoint: Checkpoint | None
    on_cluster: bool
    own: OwnData | None

    @property
    def task(self) -> Task:
        return self.own.task if self.own else get_task(self.identity.task)

    @property
    def text_columns(self) -> tuple[str, ...]:
        return self.own.labelled.text_columns if self.own else TEXT_SLOTS[: 1 + self.task.is_pair]

    @property
    def protocol(self) -> Protocol:
        return protocol_of(self.own.labelled, self.identity.shots) if self.own else "seeds"

    @property
    def tests(self) -> bool:
        return not self.search_only and self.protocol != "no_estimate"

    @property
    def repeats(self) -> list[int]:
        """The seeds that do not search, but run the first one's winner."""
        return [seed for seed in self.splits or () if seed not in self.grids]

    @property
    def grid(self) -> Grid:
        return next(iter(self.grids.values()))

    @property
    def split(self) -> Split:
        """The first seed's, which the others' resemble."""
        assert self.splits
        return next(iter(self.splits.values()))

    @property
    def metric(self) -> str:
        return self.grid.points[0].metric

    @property
    def trials(self) -> int:
        return sum(self.strategy.trials_per_seed(grid) for grid in self.grids.values())

    @property
    def inputs(self) -> Inputs:
        assert self.splits and self.checkpoint, "a dry run's plan cannot be run"
        return Inputs(self.splits, self.checkpoint, self.allocation.precision)

    def threads_to_repeat(self, trial: Record) -> int:
        """Sums round differently on another number of threads."""
        return min(int(trial.provenance["threads"]), self.allocation.most_cpus)

    def reusable_trials(self) -> int | None:
        """How many search trials the ledger holds already, or None if only running would tell."""
        stored = self.folder.ledger.keys()
        if not stored:
            return 0
        if not (self.splits and self.checkpoint) or self.strategy != Strategy():
            return None
        inputs = self.inputs
        return sum(
            inputs.trial(seed, point).key in stored
            for seed in self.grids
            for point in self.grids[seed].points
        )


def make_plan(request: Request, *, dry_run: bool = False) -> Plan:
    space, own = load_space(request.space or DEFAULT_SPACE), request.own_data()
    task = own.task if own else request.built_in_task(space)
    model, grid = request.model_for(space, task), request.grid_for(space, task, own)
    nodes, share = request.cluster or [Machine.detect()], request.share
    strategy = request.strategy_for(space, share.uses_gpu(nodes))
    strategy.check(grid)
    seeds = request.seeds_for(task)
    data_dir = request.data_dir.expanduser().resolve() if request.data_dir and not own else None
    identity = Identity(
        space=space.name,
        task=task.name,
        source=own.source if own else source_of(task, request.source, data_dir),
        model=model_name(model),
        shots=request.shots_for(task),
        columns=own.labelled.text_columns + own.labelled.label_columns if own else None,
        sheet=request.reading.sheet,
    )
    folder = Folder(request.out or Path("runs") / identity.name)
    folder.owner(identity)
    share.check(nodes)
    if request.cluster and not share.precision and (latest := folder.ledger.latest()):
        # Other nodes may be up by now, and their best precision would train everything again.
        share = share.model_copy(update={"precision": latest.provenance["precision"]})

    splits = checkpoint = None
    if not dry_run or own or identity.source in LOCAL_SOURCES:
        splits = splits_of(identity, own, data_dir, seeds)
    try:
        checkpoint = fetch_checkpoint(identity.model, offline=dry_run)
    except InputError:
        if not dry_run or Path(identity.model).is_absolute():  # a dry run may lack a download, not a folder
            raise

    one_search = own and protocol_of(own.labelled, identity.shots) == "one_search"
    grids = dict.fromkeys(seeds[:1] if one_search else splits or seeds, grid)
    allocation = allocation_for(nodes, share, strategy, grids, splits, checkpoint)
    return Plan(
        identity,
        data_dir,
        folder,
        grids,
        strategy,
        request.search_only,
        allocation,
        splits,
        checkpoint,
        bool(request.cluster),
        own,
    )


def splits_of(
    identity: Identity, own: OwnData | None, data_dir: Path | None, seeds: Sequence[int]
) -> dict[int, Split]:
    if own:
        return own_splits(own.labelled, identity.shots, seeds)
    return load_splits(get_task(identity.task), identity.source, data_dir, identity.shots, seeds)


def allocation_for(
    nodes: Sequence[Machine],
    share: Share,
    strategy: Strategy,
    grids: dict[int, Grid],
    splits: dict[int, Split] | None,
    checkpoint: Checkpoint | None,
) -> Allocation:
    needs = set()
    if splits and checkpoint:
        model, precision = ModelSize.of(checkpoint), share.precision_on(nodes)
        needs = {
            trial_bytes(model, point, splits[seed].train, precision, keeps_best=grid.size == 1)
            for seed, grid in grids.items()
            for point in grid.points
        }
    trials = max(sum(map(strategy.trials_at_once, grids.values())), len(splits or ()))
    return allocate(nodes, share, trials, needs, checkpoint.weight_bytes if checkpoint else 0)

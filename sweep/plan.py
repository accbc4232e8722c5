"""From what the user asked for to what will run. Every mistake that can be seen beforehand is raised here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from search_spaces.grid import Grid
from search_spaces.space import load_space
from sweep.checkpoint import Checkpoint, fetch_checkpoint
from sweep.data.draw import TOPIC_TRAIN, Split, fixed_sample
from sweep.data.folds import Protocol, own_splits, protocol_of
from sweep.data.own import OwnData
from sweep.data.splits import LOCAL_SOURCES, load_splits, source_of
from sweep.data.tasks import Task, get_task
from sweep.endpoint import Endpoint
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
        made_with = self.checkpoint.revision, self.precision
        return Trial(config, split.train, split.dev, seed, *made_with, split.unlabelled[: config.unlabelled])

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
    wants_model: bool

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
    def exports(self) -> bool:
        return self.wants_model and not self.search_only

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
    def updates_per_trial(self) -> float:
        """At most. Without its rows, a dry run goes by the shots."""
        rows = len(self.split.train) if self.splits else sum(self.identity.shots or [TOPIC_TRAIN])
        return fmean(
            point.last_step(rows) * (len(point.members()) + bool(point.unlabelled))
            for point in self.grid.points
        )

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


def make_plan(request: Request, *, dry_run: bool = False, may_lack_data: bool = False) -> Plan:
    space, own = load_space(request.space or DEFAULT_SPACE), request.own_data()
    task = own.task if own else request.built_in_task(space)
    model, grid = request.model_for(space, task), request.grid_for(space, task, own)
    endpoint, nodes = request.endpoint_for(space, dry_run), request.cluster or [Machine.detect()]
    share = share_for(request.share, endpoint)
    strategy = request.strategy_for(space, share.uses_gpu(nodes))
    strategy.check(grid)
    seeds = request.seeds_for(task)
    data_dir = request.data_dir.expanduser().resolve() if request.data_dir and not own else None
    identity = Identity(
        space=space.name,
        task=task.name,
        source=own.source if own else source_of(task, request.source, data_dir, may_lack_data),
        model=model,
        shots=request.shots_for(task),
        columns=own.labelled.text_columns + own.labelled.label_columns if own else None,
        sheet=request.reading.sheet,
        test_rows=request.test_rows or space.test_rows,
        endpoint=endpoint,
    )
    folder = Folder(request.out or request.home / "-".join(filter(None, [identity.name, request.variant])))
    folder.owner(identity)
    share.check(nodes)
    if request.cluster and not share.precision and (latest := folder.ledger.latest()):
        # Other nodes may be up by now, and their best precision would train everything again.
        share = share.model_copy(update={"precision": latest.provenance["precision"]})

    splits = checkpoint = None
    if not dry_run or own or identity.source in LOCAL_SOURCES:
        splits = splits_of(identity, own, data_dir, seeds, grid.points)
    try:
        checkpoint = checkpoint_of(identity, task, offline=dry_run)
    except InputError:
        if (
            not dry_run or endpoint or Path(identity.model).is_absolute()
        ):  # a dry run may lack a download, not a folder
            raise

    one_search = own and protocol_of(own.labelled, identity.shots) == "one_search"
    grids = dict.fromkeys(seeds[:1] if one_search else splits or seeds, grid)
    allocation = allocation_for(nodes, share, checkpoint, [(strategy, grids, splits)])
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
        request.exports and not endpoint,
    )


def share_for(asked: Share, endpoint: str | None) -> Share:
    """A chat model computes elsewhere."""
    return Share(cpus=1, gpus=0, precision="fp32") if endpoint else asked


def checkpoint_of(
    identity: Identity, task: Task, revision: str | None = None, offline: bool = False
) -> Checkpoint:
    if identity.endpoint:
        return Endpoint.of(identity.endpoint, identity.model, task)
    return fetch_checkpoint(identity.model, revision, offline=offline)


def splits_of(
    identity: Identity,
    own: OwnData | None,
    data_dir: Path | None,
    seeds: Sequence[int],
    configs: Sequence[TrialConfig],
) -> dict[int, Split]:
    if own:
        splits = own_splits(own.labelled, identity.shots, seeds)
    else:
        unlabelled = max(config.unlabelled for config in configs)
        splits = load_splits(
            get_task(identity.task), identity.source, data_dir, identity.shots, seeds, unlabelled
        )
    if not (most := identity.test_rows):
        return splits
    return {seed: replace(split, test=fixed_sample(split.test, most)) for seed, split in splits.items()}


Work = tuple[Strategy, dict[int, Grid], dict[int, Split] | None]  # one sweep's


def allocation_for(
    nodes: Sequence[Machine], share: Share, checkpoint: Checkpoint | None, work: Sequence[Work]
) -> Allocation:
    needs, trials = set(), 0
    for strategy, grids, splits in work:
        trials += max(sum(map(strategy.trials_at_once, grids.values())), len(splits or ()))
        if splits and checkpoint and checkpoint.weight_bytes:
            model, precision = ModelSize.of(checkpoint), share.precision_on(nodes)
            needs |= {
                trial_bytes(model, point, splits[seed].train, precision, keeps_best=grid.size == 1)
                for seed, grid in grids.items()
                for point in grid.points
            }
    return allocate(nodes, share, trials, needs, checkpoint.weight_bytes if checkpoint else 0)

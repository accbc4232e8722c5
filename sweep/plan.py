"""From what the user asked for to what will run. Every mistake that can be seen beforehand is raised here."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from search_spaces.axes import Axes, Range, read_settings
from search_spaces.grid import Grid
from search_spaces.space import Space, load_space
from sweep.checkpoint import Checkpoint, fetch_checkpoint, model_name
from sweep.data.draw import Split
from sweep.data.splits import LOCAL_SOURCES, load_splits, source_of
from sweep.data.tasks import Task, get_task
from sweep.folder import Folder, Identity
from sweep.hardware import Allocation, Machine, Share, allocate
from sweep.memory import ModelSize, trial_bytes
from sweep.search import Strategy
from trainables.config import TrialConfig
from trainables.errors import InputError
from trainables.template import kinds_in
from trainables.trial import Trial

QUICK_MODEL = "distilbert/distilroberta-base"
_QUICK_MULTILINGUAL_MODEL = "FacebookAI/xlm-roberta-base"
_QUICK_AXES: Axes = {"lr": (1e-5, 1e-4), "batch_size": (8,), "max_steps": (30,), "eval_every": (10,)}


@dataclass(frozen=True)
class Request:
    space: str
    task: str | None = None
    data_dir: Path | None = None
    source: str | None = None
    shots: Sequence[int] | None = None
    model: str | None = None
    seeds: Sequence[int] | None = None
    settings: Sequence[str] = ()
    strategy: Strategy = field(default_factory=Strategy)
    share: Share = field(default_factory=Share)
    quick: bool = False
    search_only: bool = False
    out: Path | None = None
    cluster: Sequence[Machine] = ()  # the nodes of the one that has been joined


@dataclass(frozen=True)
class Inputs:
    """The rows and the model, once they are at hand."""

    splits: dict[int, Split]
    checkpoint: Checkpoint
    precision: str

    def trial(self, seed: int, config: TrialConfig) -> Trial:
        split = self.splits[seed]
        return Trial(config, split.train, split.dev, seed, self.checkpoint.revision, self.precision)


@dataclass(frozen=True)
class Plan:
    identity: Identity
    data_dir: Path | None
    folder: Folder
    grids: dict[int, Grid]  # by seed
    strategy: Strategy
    search_only: bool
    allocation: Allocation
    # A dry run has these only if they are on this machine already.
    splits: dict[int, Split] | None
    checkpoint: Checkpoint | None
    on_cluster: bool

    @property
    def task(self) -> Task:
        return get_task(self.identity.task)

    @property
    def grid(self) -> Grid:
        return next(iter(self.grids.values()))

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
    space = load_space(request.space)
    task_name = request.task or space.task
    if not task_name:
        raise InputError(f"The space {space.name} names no task. Pass --task.")
    task = get_task(task_name)
    quick_model = _QUICK_MULTILINGUAL_MODEL if task.multilingual else QUICK_MODEL
    model = request.model or (quick_model if request.quick else space.model)
    if not model:
        raise InputError(f"The space {space.name} names no model. Pass --model.")
    grid = _make_grid(space, task, request)
    seeds = _checked_seeds(request.seeds or task.seeds)
    data_dir = request.data_dir and request.data_dir.expanduser().resolve()
    identity = Identity(
        space=space.name,
        task=task.name,
        source=source_of(task, request.source, data_dir),
        model=model_name(model),
        shots=_shots_per_class(request.shots, task),
    )
    folder = Folder(request.out or Path("runs") / identity.name)
    folder.owner(identity)
    nodes = request.cluster or [Machine.detect()]
    share = request.share
    share.check(nodes)
    if request.cluster and not share.precision and (latest := folder.ledger.latest()):
        # Other nodes may be up by now, and their best precision would train everything again.
        share = share.model_copy(update={"precision": latest.provenance["precision"]})

    splits = checkpoint = None
    if not dry_run or identity.source in LOCAL_SOURCES:
        splits = load_splits(task, identity.source, data_dir, identity.shots, seeds)
    try:
        checkpoint = fetch_checkpoint(identity.model, offline=dry_run)
    except InputError:
        if not dry_run or Path(identity.model).is_absolute():  # a dry run may lack a download, not a folder
            raise

    grids = dict.fromkeys(seeds, grid)
    allocation = allocation_for(nodes, share, request.strategy, grids, splits, checkpoint)
    return Plan(
        identity,
        data_dir,
        folder,
        grids,
        request.strategy,
        request.search_only,
        allocation,
        splits,
        checkpoint,
        bool(request.cluster),
    )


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
    trials = sum(map(strategy.trials_at_once, grids.values()))
    return allocate(nodes, share, trials, needs, checkpoint.weight_bytes if checkpoint else 0)


def _make_grid(space: Space, task: Task, request: Request) -> Grid:
    settings = read_settings(request.settings)
    for names, _ in space.layers:
        for name in names:
            get_task(name)  # a misspelt one would otherwise just never apply
    axes: Axes = {key: (value,) for key, value in task.defaults.items()} | space.axes(task.name)
    as_written = Grid(axes)
    if request.quick:
        axes = {key: (axis.low if isinstance(axis, Range) else axis[0],) for key, axis in axes.items()}
        axes |= _QUICK_AXES
    grid = Grid(axes | settings)
    # An option may overrule a file's key, as max_steps does epochs. Any other idle key is a mistake.
    idle_in_file = grid.inert(space.own_keys(task.name))
    idle = grid.inert(settings) | (idle_in_file and as_written.inert(idle_in_file))
    if idle:
        key, reason = min(idle.items())
        raise InputError(f"{key} would have no effect, because {reason}. Change that, or leave {key} out.")
    request.strategy.check(grid)
    _check_against_task(grid, task)
    return grid


def _check_against_task(grid: Grid, task: Task) -> None:
    if "metric" in grid.swept:
        raise InputError("metric takes one value: trials scored by different metrics cannot be ranked.")
    if (metric := grid.points[0].metric) not in task.metrics:
        raise InputError(f"{task.name} has no metric {metric}. Choose from: {', '.join(task.metrics)}.")
    for template in {point.template for point in grid.points}:
        if task.is_pair != ("text2" in kinds_in(template)):
            need = (
                "pairs, so its template needs"
                if task.is_pair
                else "single texts, so its template cannot have"
            )
            raise InputError(f"{task.name} has {need} {{text2}}.")
    for words in {point.label_words for point in grid.points}:
        if len(words) != len(task.labels):
            raise InputError(
                f"label_words has {len(words)} words, but {task.name} needs one for each of "
                f"{', '.join(task.labels)}."
            )


def _checked_seeds(seeds: Sequence[int]) -> Sequence[int]:
    if len(set(seeds)) < len(seeds):
        raise InputError("--seeds names a seed twice, which would count one run as two.")
    if not all(0 <= seed < 2**31 for seed in seeds):
        raise InputError(f"--seeds takes whole numbers from 0 to {2**31 - 1}.")
    return seeds


def _shots_per_class(shots: Sequence[int] | None, task: Task) -> tuple[int, ...] | None:
    if shots is None:
        return (task.shots,) * len(task.labels) if task.shots else None
    if len(shots) not in (1, len(task.labels)) or min(shots) < 1:
        raise InputError(
            f"--shots takes one count of at least 1, or one for each of {', '.join(task.labels)}."
        )
    return tuple(shots) * (len(task.labels) // len(shots))

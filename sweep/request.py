"""What the user asked for, and the grid and search that it comes to for a task."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from search_spaces.axes import Axes, Range
from search_spaces.grid import Grid
from search_spaces.space import IMBALANCED, PAIRS, Space
from sweep.budget import default_budget, parse_budget
from sweep.checkpoint import model_name
from sweep.data.draw import classes_of
from sweep.data.labelled import Reading, Source
from sweep.data.own import OwnData
from sweep.data.tasks import Task, get_task
from sweep.endpoint import checked_url
from sweep.hardware import Machine, Share
from sweep.search import Strategy
from trainables.device import DTYPES
from trainables.errors import InputError, unknown_name
from trainables.template import kinds_in

DEFAULT_SPACE = "auto"
QUICK_MODEL = "distilbert/distilroberta-base"
_QUICK_MULTILINGUAL_MODEL = "FacebookAI/xlm-roberta-base"
_QUICK_AXES: Axes = {"lr": (1e-5, 1e-4), "batch_size": (8,), "max_steps": (30,), "eval_every": (10,)}
_IMBALANCE = 2  # the largest class's rows for each of the smallest's


@dataclass(frozen=True)
class Request:
    space: str | None = None
    task: str | None = None
    data_dir: Path | None = None
    source: str | None = None
    own: Mapping[str, Source] = field(default_factory=dict)  # train, and perhaps dev and test
    reading: Reading = field(default_factory=Reading)
    shots: Sequence[int] | None = None
    model: str | None = None
    endpoint: str | None = None
    seeds: Sequence[int] | None = None
    test_rows: int | None = None
    settings: Axes = field(default_factory=dict)
    may_be_idle: frozenset[str] = frozenset()  # settings that a study gives to all its methods
    search: str | None = None
    trials: int | None = None
    scheduler: str = "none"
    budget: str | None = None
    share: Share = field(default_factory=Share)
    quick: bool = False
    search_only: bool = False
    exports: bool = True
    out: Path | None = None
    home: Path = Path("runs")  # without `out`, where the folder goes,
    variant: str = ""  # and what ends its name
    cluster: Sequence[Machine] = ()  # the nodes of the one that has been joined

    def __post_init__(self) -> None:
        for kind, value, known in (
            ("search", self.search or "grid", ("grid", "optuna", "auto")),
            ("scheduler", self.scheduler, ("none", "asha")),
            ("source", self.source or "hub", ("files", "hub", "lm-bff")),
            ("precision", self.share.precision or "auto", ("auto", *DTYPES)),
        ):
            if value not in known:
                raise unknown_name(kind, value, known)
        if self.test_rows is not None and self.test_rows < 1:
            raise InputError(f"--test-rows must be at least 1, not {self.test_rows}.")

    def own_data(self) -> OwnData | None:
        if "train" in self.own:
            if self.task or self.source:
                raise InputError("--train gives the rows, so leave --task and --source out.")
            return OwnData.read(self.own, self.reading)
        if self.own or self.reading != Reading():
            raise InputError("--dev, --test and the options for reading a file need --train.")
        return None

    def built_in_task(self, space: Space) -> Task:
        if name := self.task or space.task:
            return get_task(name)
        raise InputError(
            "Say what to learn from: --train with your labelled file, or --task with a built-in one. "
            "--list shows the tasks and spaces."
        )

    def endpoint_for(self, space: Space, dry_run: bool) -> str | None:
        """A dry run does without a real one."""
        if not space.asks_endpoint:
            if self.endpoint:
                raise InputError(f"--endpoint is for the space llm; {space.name} trains a model of its own.")
            return None
        if not ((self.endpoint and self.model) or dry_run):
            raise InputError(
                "A chat model needs --endpoint, such as http://localhost:8000/v1, and its name there as "
                "--model (in a study, --chat-model)."
            )
        return checked_url(self.endpoint) if self.endpoint else "no endpoint yet"

    def model_for(self, space: Space, task: Task) -> str:
        if space.asks_endpoint:
            return self.model or "a chat model"
        english, multilingual = space.model, space.multilingual_model or space.model
        if self.quick:
            english, multilingual = QUICK_MODEL, _QUICK_MULTILINGUAL_MODEL
        if model := self.model or (multilingual if task.multilingual else english):
            return model_name(model)
        raise InputError(f"The space {space.name} names no model. Pass --model.")

    def seeds_for(self, task: Task) -> Sequence[int]:
        seeds = self.seeds or task.seeds
        if len(set(seeds)) < len(seeds):
            raise InputError("--seeds names a seed twice, which would count one run as two.")
        if not all(0 <= seed < 2**31 for seed in seeds):
            raise InputError(f"--seeds takes whole numbers from 0 to {2**31 - 1}.")
        return seeds

    def shots_for(self, task: Task) -> tuple[int, ...] | None:
        if self.shots is None:
            return (task.shots,) * len(task.labels) if task.shots else None
        if len(self.shots) not in (1, len(task.labels)) or min(self.shots) < 1:
            raise InputError(
                f"--shots takes one count of at least 1, or one for each of {', '.join(task.labels)}."
            )
        return tuple(self.shots) * (len(task.labels) // len(self.shots))

    def strategy_for(self, space: Space, on_gpu: bool) -> Strategy:
        """A space's own budget gives way to a search that cannot keep to one."""
        exhaustive = self.search == "grid" or (self.search is None and self.scheduler != "none")
        budget = self.budget or (None if exhaustive else space.budget)
        search = self.search or ("auto" if budget or (self.quick and not exhaustive) else "grid")
        if budget == "auto":
            return Strategy(search, self.trials, self.scheduler, default_budget(on_gpu), elastic=True)
        return Strategy(search, self.trials, self.scheduler, None if budget is None else parse_budget(budget))

    def grid_for(self, space: Space, task: Task, own: OwnData | None) -> Grid:
        for name in {name for names, _ in space.layers for name in names} - {IMBALANCED, PAIRS}:
            get_task(name)  # a misspelt one would otherwise just never apply
        names = self._names(task, own)
        written = space.axes(names)
        axes: Axes = {key: (value,) for key, value in task.defaults.items()} | written
        if "label_words" in self.settings or "label_words" in space.own_keys(names):
            axes["search_label_words"] = (0,)
        if self.settings.get("max_steps") == (0,):  # zero-shot, so it should learn nothing from the rows
            axes["class_means"] = (0,)
        as_written = Grid(axes)
        if self.quick:
            axes = {key: (axis.low if isinstance(axis, Range) else axis[0],) for key, axis in axes.items()}
            axes |= _QUICK_AXES
        grid = Grid(axes | self.settings)
        # An option may overrule a file's key, as max_steps does epochs. Any other idle key is a mistake.
        idle_in_file = grid.inert(space.own_keys(names))
        idle = grid.inert(self.settings.keys() - self.may_be_idle) | (
            idle_in_file and as_written.inert(idle_in_file)
        )
        if idle:
            key, reason = min(idle.items())
            raise InputError(
                f"{key} would have no effect, because {reason}. Change that, or leave {key} out."
            )
        if space.asks_endpoint and any(point.max_steps != 0 or point.ensemble for point in grid.points):
            raise InputError("A chat model is not trained, so leave --quick, max_steps and ensemble out.")
        _check_against_task(grid, task)
        return grid

    def _names(self, task: Task, own: OwnData | None) -> set[str]:
        """The names under which a space's settings apply. A file's own name is not one of them."""
        sizes = self.shots_for(task) or [1]
        if own and not self.shots:
            sizes = list(Counter(classes_of(own.rows("train"), len(task.labels))).values())
        names = (set() if own else {task.name}) | ({PAIRS} if task.is_pair else set())
        return names | {IMBALANCED} if max(sizes) >= _IMBALANCE * min(sizes) else names


def _check_against_task(grid: Grid, task: Task) -> None:
    if "metric" in grid.swept:
        raise InputError("metric takes one value: trials scored by different metrics cannot be ranked.")
    if (metric := grid.points[0].metric) not in task.metrics:
        raise InputError(f"{task.name} has no metric {metric}. Choose from: {', '.join(task.metrics)}.")
    for template in {member.template for point in grid.points for member in point.members()}:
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

"""Which configs one seed tries. A search yields a round of configs and is sent their records."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

from search_spaces.axes import Range, is_integer
from search_spaces.grid import MAX_POINTS, Grid
from sweep.auto import auto_search, most_trials
from sweep.ledger import Record
from trainables.config import TrialConfig
from trainables.errors import InputError
from trainables.ranking import FAILED_MERIT

Search = Generator[list[TrialConfig], list[Record], None]

DEFAULT_TRIALS = 20
# Optuna hears results a whole round at a time. Its suggestions then depend neither on the number of workers
# nor on which finished first, so a repeated or resumed command retraces them through the ledger.
_FIRST_ROUND, _ROUND = 8, 4
_REPEATS_BEFORE_RANDOM = 5


@dataclass(frozen=True)
class Strategy:
    search: str = "grid"
    trials: int | None = None
    scheduler: str = "none"
    budget: float | None = None  # seconds
    elastic: bool = field(default=False, repr=False)  # whether the budget yields to each seed's first trial

    def check(self, grid: Grid) -> None:
        if self.search != "optuna" and self.trials is not None:
            raise InputError("--trials needs --search optuna: the other searches decide how many they run.")
        if self.search == "grid" and self.budget:
            raise InputError("--budget needs --search auto or optuna: a grid search runs every point.")
        if self.search == "auto" and self.scheduler != "none":
            raise InputError("--scheduler needs --search grid or optuna: auto ends trials by its own rules.")
        if self.budget and any(point.ensemble for point in grid.points):
            raise InputError("An ensemble cannot keep to a budget. Pass --search grid, and lower max_steps.")
        if self.search == "grid" and grid.ranges:
            raise InputError(f"{grid.ranges[0]} is a range. Use --search optuna or auto, or list its values.")
        if self.trials is not None and self.trials < 1:
            raise InputError(f"--trials must be at least 1, not {self.trials}.")

    def trials_at_once(self, grid: Grid) -> int:
        """Of one seed. auto starts with one, and then has two for each number that it varies."""
        return (
            1 if self.budget else min(self.trials_per_seed(grid), 2 if self.search == "auto" else MAX_POINTS)
        )

    def trials_per_seed(self, grid: Grid) -> int:
        """With auto or a budget, the most that there can be."""
        if self.search == "auto":
            return most_trials(grid)
        return int(grid.size if self.search == "grid" else min(self.trials or DEFAULT_TRIALS, grid.size))

    def start(self, grid: Grid, seed: int) -> Search:
        if self.search == "grid":
            yield grid.points
        elif self.search == "auto":
            yield from auto_search(grid)
        else:
            yield from _optuna_search(grid, seed, self.trials_per_seed(grid))


def _optuna_search(grid: Grid, seed: int, trials: int) -> Search:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    guided = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_FIRST_ROUND, constant_liar=True)
    blind = optuna.samplers.RandomSampler(seed=seed + 1)
    study = optuna.create_study(direction="maximize", sampler=guided)
    tried: set[TrialConfig] = set()

    def ask_for_new() -> tuple[optuna.Trial, TrialConfig]:
        repeats = 0
        while True:
            # Late in a small grid, TPE keeps proposing its favourite points.
            study.sampler = guided if repeats < _REPEATS_BEFORE_RANDOM else blind
            trial = study.ask()
            config = grid.config({key: _suggest(trial, key, axis) for key, axis in grid.swept.items()})
            if config not in tried:
                tried.add(config)
                return trial, config
            study.tell(trial, state=optuna.trial.TrialState.FAIL)  # which the sampler ignores
            repeats += 1

    while len(tried) < trials:
        asked = [ask_for_new() for _ in range(min(_ROUND if tried else _FIRST_ROUND, trials - len(tried)))]
        records = yield [config for _, config in asked]
        for (trial, _), record in zip(asked, records, strict=True):
            study.tell(trial, FAILED_MERIT if record.failed else record.merit)


def _suggest(trial: Any, key: str, axis: tuple[Any, ...] | Range) -> Any:
    if not isinstance(axis, Range):
        return axis[trial.suggest_categorical(key, range(len(axis)))]
    if is_integer(key):
        return trial.suggest_int(key, int(axis.low), int(axis.high), log=axis.log)
    return trial.suggest_float(key, axis.low, axis.high, log=axis.log)

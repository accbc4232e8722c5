import math
from types import SimpleNamespace

import pytest
import tiny

from search_spaces.axes import Range
from search_spaces.grid import Grid
from sweep.search import Strategy


def search(axes, trials, seed=13):
    """The configs that Optuna tries, in rounds, when the best rate is 1e-4."""
    grid = Grid({key: (value,) for key, value in tiny.config()} | {"max_steps": (9,)} | axes)
    running = Strategy("optuna", trials).start(grid, seed)
    rounds = [next(running)]
    while True:
        records = [SimpleNamespace(failed=False, merit=-abs(math.log10(c.lr) + 4)) for c in rounds[-1]]
        try:
            rounds.append(running.send(records))
        except StopIteration:
            return [config for configs in rounds for config in configs]


@pytest.mark.parametrize(("trials", "expected"), [(1, 1), (13, 13), (24, 24), (99, 24)])
def test_optuna_tries_exactly_as_many_distinct_points_as_asked_or_as_exist(trials, expected):
    tried = search({"lr": (1e-5, 1e-4, 1e-3, 1e-2), "batch_size": (1, 2, 3, 4, 5, 6)}, trials)
    assert len(tried) == len(set(tried)) == expected


@pytest.mark.parametrize(
    ("axes", "expected"),
    [
        ({"batch_size": Range(low=2, high=4)}, 3),
        ({"contrastive": ("none", "scl"), "temperature": (0.1, 0.2, 0.3)}, 4),
        ({"max_steps": (0, 5), "batch_size": Range(low=1, high=9)}, 10),
        ({"max_steps": Range(low=0, high=4), "lr": (1e-5, 1e-4, 1e-3)}, 13),
        ({"max_steps": (0,), "lr": Range(low=1e-5, high=1e-3)}, 1),
    ],
)
def test_optuna_ends_when_a_space_is_exhausted(axes, expected):
    assert len(search(axes, 50)) == expected


def test_optuna_is_repeatable_and_closes_in_on_the_best():
    axes = {"lr": Range(low=1e-7, high=1, log=True)}
    tried = search(axes, 32)
    assert tried[:20] == search(axes, 20) != search(axes, 20, seed=21)
    distances = [abs(math.log10(config.lr) + 4) for config in tried]
    assert sum(distances[-8:]) < sum(distances[:8])

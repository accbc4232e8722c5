import math
from types import SimpleNamespace

import pytest
import tiny

from search_spaces.axes import Range
from search_spaces.grid import Grid
from sweep.hardware import Machine, Share, allocate
from sweep.search import Strategy

GIB = 1 << 30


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


@pytest.mark.parametrize(
    ("machine", "share", "trials", "weights", "expected"),
    [
        (Machine(2, 0, 24 * GIB), Share(), 10, 0.5, (1, 0, 2)),
        (Machine(8, 0, 64 * GIB), Share(), 2, 0.5, (4, 0, 2)),
        (Machine(16, 0, 32 * GIB), Share(), 400, 1.4, (8, 0, 2)),
        (Machine(16, 0, 40 * GIB), Share(), 400, 0.5, (3, 0, 5)),
        (Machine(4, 0, 4 * GIB), Share(), 400, 1.4, (4, 0, 1)),
        (Machine(16, 2, 128 * GIB), Share(precision="fp32"), 400, 1.4, (8, 1, 2)),
        (Machine(16, 2, 128 * GIB), Share(gpus=0.3, precision="fp32"), 400, 1.4, (2, 0.3, 6)),
        (Machine(16, 2, 128 * GIB), Share(gpus=0, cpus=4), 400, 1.4, (4, 0, 4)),
    ],
)
def test_each_trials_share(machine, share, trials, weights, expected):
    allocation = allocate(machine, share, trials, int(weights * GIB))
    assert (allocation.cpus, allocation.gpus, allocation.concurrent) == expected

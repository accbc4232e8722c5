"""The rules of `--search auto` on made-up curves, and the arithmetic of `--budget`."""

import math
import time
from types import SimpleNamespace

import numpy as np
import pytest
import tiny

from search_spaces.axes import Range
from search_spaces.grid import Grid
from sweep.auto import auto_search, loses_race, most_trials
from sweep.budget import Budget, parse_budget
from sweep.ledger import Record, winner_of
from trainables.errors import InputError, SweepFailed
from trainables.ranking import Evaluation

PAPER = {
    "lr": (1e-5, 5e-5, 1e-4, 2e-4),
    "weight_decay": (0, 0.01, 0.05, 0.1),
    "batch_size": (4, 8, 16, 24, 32),
}


def curve(*points):
    """Evaluations 20 updates apart, each given as dev accuracy, dev loss and training loss."""
    return tuple(
        Evaluation(step=20 * (i + 1), dev={"accuracy": accuracy, "loss": loss}, train={"class": train})
        for i, (accuracy, loss, train) in enumerate(points)
    )


def record(config, points, status="complete", **facts):
    facts = {"finished_at": time.time(), "provenance": {}} | facts
    return Record(
        key=repr(config), stage="search", status=status, seed=1, config=config, curve=points, **facts
    )


def search(axes, distance):
    """The records of a search in which a trial is the worse for its `distance` from the best config."""
    grid = Grid({key: (value,) for key, value in tiny.config(max_steps=250)} | axes)
    running, tried = auto_search(grid), []
    configs = next(running)
    while True:
        gaps = [distance(config) for config in configs]
        records = [
            record(config, (), "diverged")
            if math.isinf(gap)
            else record(config, curve((1 / (1 + gap), 2**gap, 0.1)))
            for config, gap in zip(configs, gaps, strict=True)
        ]
        tried += records
        try:
            configs = running.send(records)
        except StopIteration:
            assert len({each.config for each in tried}) == len(tried) <= most_trials(grid)
            return tried


def test_keys_that_change_nothing_get_two_trials_or_none():
    tried = search(PAPER, lambda config: abs(config.batch_size - 8) / 4 + 0.01 * (config.lr != 1e-4))
    assert [(each.config.lr, each.config.batch_size) for each in tried] == [
        (1e-4, 16), (1e-5, 16), (2e-4, 16), (1e-4, 4), (1e-4, 32), (1e-4, 8)
    ]  # fmt: skip
    assert {(each.config.weight_decay, each.config.converged_loss) for each in tried} == {(0, 0.05)}


def test_a_decay_that_could_matter_is_searched():
    tried = search({"weight_decay": (0, 1, 10)}, lambda config: 10 - config.weight_decay)
    assert winner_of(tried).config.weight_decay == 10


@pytest.mark.parametrize("seed", range(10))
def test_the_best_of_a_grid_with_one_peak_is_found(seed):
    rng = np.random.default_rng(seed)
    axes = {
        "lr": tuple(10.0**-i for i in range(9)),
        "batch_size": (1, 2, 3, 4, 5),
        "prompt": ("dart", "none", "hybrid"),
    }
    lr, batch, prompt = (values[rng.integers(len(values))] for values in axes.values())
    tried = search(
        axes,
        lambda c: abs(math.log10(c.lr / lr) - 0.2) + abs(c.batch_size - batch - 0.2) + (c.prompt != prompt),
    )
    best = winner_of(tried).config
    assert (best.lr, best.batch_size, best.prompt) == (lr, batch, prompt)


def test_ranges_limits_and_a_diverged_start():
    axes = {"lr": Range(low=1e-6, high=1e-2, log=True), "max_steps": (0, 90, 30), "patience": (0, 5)}
    tried = search(axes, lambda config: math.inf if config.lr > 5e-5 else abs(math.log10(config.lr) + 5))
    assert (tried[0].status, winner_of(tried).config.lr) == ("diverged", 1e-5)
    assert {(each.config.max_steps, each.config.patience) for each in tried} == {(90, 0)}


RIVAL = curve((0.6, 1.0, 1.0), (0.7, 0.9, 0.4), (0.8, 0.8, 0.1), (0.8, 0.9, 0.01))


@pytest.mark.parametrize(
    ("points", "lost"),
    [
        ([(0.7, 0.8, 1.0)], False),  # ahead
        ([(0.63, 0.98, 1.02)], True),  # ahead by a row, on the same course
        ([(0.5, 1.3, 1.0)], True),
        ([(0.7, 0.8, 0.5), (0.6, 1.0, 0.1), (0.6, 1.1, 0.01)], True),  # overtaken
        ([(0.3, 2.0, 2.0), (0.4, 1.5, 1.5)], False),  # slow, so it gets more updates
        ([(0.3, 2.0, 2.0), (0.4, 1.5, 1.5), (0.65, 1.2, 1.0)], False),
        ([(0.3, 2.0, 2.0), (0.3, 2.0, 2.0), (0.3, 2.0, 2.0)], True),  # hopeless
    ],
)
def test_the_race(points, lost):
    assert loses_race(curve(*points), RIVAL, "accuracy") == lost


def test_no_trial_is_judged_on_its_first_few_updates():
    [behind] = curve((0.1, 3.0, 1.0))
    early = [[evaluation.model_copy(update={"step": 5})] for evaluation in (behind, RIVAL[0])]
    assert not loses_race(*early, "accuracy")


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("10m", 600), ("1h 30 min", 5400), ("0.5H", 1800)]
)
def test_budgets(text, seconds):
    assert parse_budget(text) == seconds


@pytest.mark.parametrize("text", ["10", "", "-5m", "1d", "10ms", "45s"])
def test_unclear_and_tiny_budgets_are_refused(text):
    with pytest.raises(InputError, match="--budget"):
        parse_budget(text)


SPLIT = SimpleNamespace(train=range(32), dev=range(32), test=range(1000))
SPEED = {"seconds_per_update": "0.5", "seconds_per_row": "0.01"}


@pytest.mark.parametrize(("seeds", "workers"), [(1, 1), (5, 1), (5, 2), (4, 2), (5, 5)])
@pytest.mark.parametrize("appetite", [10, 60, math.inf])
def test_seeds_spend_equal_shares_and_their_last_run_ends_in_time(seeds, workers, appetite):
    budget, totals = Budget(600, time.time(), seeds, workers), []
    for _ in range(seeds):
        timing, trials = record(tiny.config(), curve((0, 1, 1)), seconds=2, provenance=SPEED), []
        while seconds := budget.seconds_for_next(timing, trials, SPLIT, tests=True):
            taken = min(appetite, seconds + 0.5 + 0.32)
            trials.append(record(tiny.config(), curve((len(trials), 1, 1)), seconds=taken, provenance=SPEED))
        totals.append(2 + sum(each.seconds for each in trials) + trials[-1].seconds + 10)
    assert len(set(totals)) == 1
    assert 300 < totals[0] * math.ceil(seeds / workers) < 600


def test_a_repeated_command_has_the_same_share_as_the_first():
    timing = record(tiny.config(), curve((0, 1, 1)), provenance=SPEED)
    first, repeated = (Budget(300, timing.finished_at + offset, 5, 2) for offset in (-22, 1))
    assert first.seconds_for_next(timing, [], SPLIT, True) == repeated.seconds_for_next(
        timing, [], SPLIT, True
    )


def test_a_budget_that_testing_alone_would_exceed_is_refused_with_the_time_needed():
    timing = record(tiny.config(), curve((0, 1, 1)), provenance=SPEED)
    with pytest.raises(SweepFailed, match=r"take about 1[2-4]\d s"):
        Budget(60, timing.finished_at, 5, 1).seconds_for_next(timing, [], SPLIT, tests=True)
    assert Budget(150, timing.finished_at, 5, 1).seconds_for_next(timing, [], SPLIT, tests=True)

"""How trials are chosen, placed and cut short, on real Ray. Its GPU is only bookkeeping."""

import time
from itertools import pairwise

import pytest
import torch
from workspace import counts, invoke, invoke_json

from sweep import executor
from sweep.budget import Budget
from sweep.hardware import Machine
from trainables.tune import Worker

pytestmark = pytest.mark.usefixtures("shared_ray")
GIB = 1 << 30


@pytest.fixture
def attempts(monkeypatch):
    """The config, placement, granted resources and time span of each attempt at a job."""
    seen, collect = [], executor._Collect.on_trial_complete

    def noting(self, trial, **others):
        job, granted = trial.config["job"], trial.placement_group_factory.required_resources
        if job.is_baseline:
            return collect(self, trial=trial, **others)
        seen.append(
            (
                job.trial.config,
                trial.config["placement"],
                granted,
                (trial.run_metadata.start_time, time.time()),
            )
        )
        return collect(self, trial=trial, **others)

    monkeypatch.setattr(executor._Collect, "on_trial_complete", noting)
    return seen


def test_a_space_of_one_point_trains_each_seed_once_on_shared_gpus(space, monkeypatch, attempts):
    monkeypatch.setattr(Machine, "detect", lambda: Machine(2, 1, 16 * GIB))
    summary = space.run("--gpus-per-trial", "0.5", lr="1e-2")
    assert [granted for _, _, granted, _ in attempts] == [{"CPU": 1, "GPU": 0.5}] * 2
    assert (counts(summary), counts(summary, "finals")) == ((2, 2, 0, 0), (2, 2, 0, 0))


def test_small_trials_share_a_card_and_large_ones_have_it_alone(space, monkeypatch, attempts):
    room_for_two_small_trials = 2 * (GIB + 3_000_000)
    monkeypatch.setattr(Machine, "detect", lambda: Machine(2, 1, 16 * GIB, room_for_two_small_trials))
    arguments = space.arguments(
        "--search-only", "--precision", "fp32", lr="1e-2", batch_size="2,32", max_steps=60, eval_every=20
    )
    assert "0.5 or 1 GPU per trial, 2 or 1 at a time" in invoke(*arguments).stdout
    assert sorted((config.batch_size, granted["GPU"]) for config, _, granted, _ in attempts) == [
        (2, 0.5),
        (2, 0.5),
        (32, 1),
        (32, 1),
    ]
    assert attempts[0][0].batch_size == 32
    for first, second in pairwise(sorted(attempts, key=lambda attempt: attempt[3])):
        assert second[3][0] >= first[3][1] or first[1].gpus == second[1].gpus == 0.5


def test_a_trial_that_runs_out_of_memory_gets_more_room_and_the_same_result(space, monkeypatch, attempts):
    class Cramped(Worker):
        def _advance(self):
            rate = self._job.trial.config.lr
            if rate == 1e-4 or (rate == 1e-2 and not self._placement.recompute):
                raise torch.OutOfMemoryError("CUDA out of memory")
            return super()._advance()

    monkeypatch.setattr(Machine, "detect", lambda: Machine(2, 1, 16 * GIB, 8 * GIB))
    monkeypatch.setattr("sweep.executor.Worker", Cramped)
    summary = space.run("--seeds", "13")
    ladder = [(0.5, False), (1, False), (1, True)]
    for rate, expected in ((1e-4, ladder), (1e-2, [*ladder, (1, True)])):  # the last is the final run
        assert [(at.gpus, at.recompute) for config, at, *_ in attempts if config.lr == rate] == expected
    assert counts(summary) == (2, 2, 0, 1)
    hopeless, rescued = space.table("trials")
    assert "out of memory, even alone" in hopeless["reason"]
    assert rescued["dev_loss"] == summary["seeds"][0]["dev"]["loss"]


def test_a_worker_that_cannot_load_the_model_stops_the_sweep(space, monkeypatch):
    class Occupied(Worker):
        def setup(self, config, model):
            raise torch.OutOfMemoryError("another program holds the card")

    monkeypatch.setattr(Machine, "detect", lambda: Machine(1, 0, 16 * GIB))
    monkeypatch.setattr("sweep.executor.Worker", Occupied)
    result = invoke(*space.arguments("--seeds", "13", lr="1e-2"))
    assert result.exit_code == 1
    assert "A worker could not start: torch.OutOfMemoryError: another program holds" in result.stderr


def test_auto_ends_trials_early_and_a_second_command_retraces_it(space):
    grid = {
        "lr": "1e-3,1.001e-3",
        "backbone_lr": "1e-7,3e-3",
        "weight_decay": "0,1e-3",
        "max_steps": 400,
        "eval_every": 20,
    }
    summary = space.run("--search", "auto", **grid)
    trials = space.table("trials")
    assert [(row["backbone_lr"], row["lr"], row["status"]) for row in trials] == 2 * [
        (3e-3, 1.001e-3, "complete"), (1e-7, 1.001e-3, "pruned"), (3e-3, 1e-3, "pruned"),
    ]  # fmt: skip
    assert sum(row["steps"] for row in trials) < 16 * 400 / 10
    assert [seed["dev"]["loss"] for seed in summary["seeds"]] == [
        row["dev_loss"] for row in trials if row["winner"]
    ]

    again = space.run("--search", "auto", **grid)
    assert (counts(again), again["seeds"]) == ((6, 0, 6, 0), summary["seeds"])
    assert invoke_json("final", "--from", space.out)["seeds"] == summary["seeds"]
    assert counts(space.run("--dry-run", **grid)) == (16, 0, 0, 0)  # none stands in for a grid's trial


def test_a_trial_that_a_budget_cuts_short_says_so_and_is_tested_where_it_stopped(space, monkeypatch):
    monkeypatch.setattr(
        Budget, "seconds_for_next", lambda self, timing, searched, *_: None if searched else 0.3
    )
    endless = {"lr": "1e-6,2e-6", "backbone_lr": "none", "max_steps": 10**6, "eval_every": 10**6}
    summary = space.run("--budget", "1m", "--seeds", "13", **endless)
    [cut] = space.table("trials")
    assert (cut["stop_after"], cut["reason"]) == (
        cut["steps"],
        f"the budget ended it at update {cut['steps']}",
    )
    assert summary["seeds"][0]["dev"]["loss"] == cut["dev_loss"]

    again = space.run("--budget", "1m", "--seeds", "13", **endless)
    assert (counts(again), again["seeds"]) == ((1, 0, 1, 0), summary["seeds"])
    tested = invoke_json("final", "--from", space.out)
    assert (counts(tested, "finals"), len(space.table("trials"))) == ((1, 0, 1, 0), 1)


@pytest.mark.slow
def test_a_budget_does_not_reuse_a_trial_that_it_has_no_time_to_repeat(space, monkeypatch):
    options, long = ("--search", "auto", "--seeds", "13"), {"lr": "1e-4", "max_steps": 30, "eval_every": 30}
    space.run(*options, "--search-only", **long)
    monkeypatch.setattr(Budget, "seconds_for_next", lambda *_: 1e-3)
    assert space.run(*options, "--budget", "1m", **long)["seeds"][0]["step"] == 1


def test_a_budget_searches_a_zero_shot_space(space):
    words = [
        part
        for pair in ("dull,fun", "awful,superb", "boring,lovely")
        for part in ("--set", f"label_words={pair}")
    ]
    assert counts(space.run("--budget", "10m", "--seeds", "13", *words, max_steps=0)) == (3, 3, 0, 0)


@pytest.mark.slow
def test_after_a_crash_with_graphs_on_the_sweep_goes_on_without(space, monkeypatch):
    class Fragile(Worker):
        def _advance(self):
            if self._placement.cuda_graphs:
                raise RuntimeError("Offset increment outside graph capture")
            return super()._advance()

    monkeypatch.setattr(Machine, "detect", lambda: Machine(2, 1, 16 * GIB, 8 * GIB))
    monkeypatch.setattr("sweep.executor.Worker", Fragile)
    result = invoke(*space.arguments("--cuda-graphs", "--seeds", "13", lr="1e-2"))
    assert "CUDA graphs are off: a worker crashed with RuntimeError: Offset" in result.stderr
    assert "1 trained, 0 reused, 0 failed" in result.stdout

"""One small sweep, and what must hold once it has been through a fault."""

from collections import Counter

SEARCH_RUNS, ALL_RUNS = 6, 8


def arguments(space, *extra):
    grid = {"lr": "1e-4,1e-3,1e-2", "max_steps": 30, "eval_every": 10}
    return space.arguments("--precision", "fp32", "--cpus-per-trial", "1", *extra, **grid)


def ledger(space):
    """A record holds the time at which it was made, so a run that was trained again has other bytes."""
    return {path.stem: path.read_bytes() for path in space.out.glob("ledger/*.json")}


def assert_recovered(space, summary, undisturbed, recorded=None):
    assert (summary["seeds"], summary["test"]) == (undisturbed["seeds"], undisturbed["test"])
    assert summary["records"] == undisturbed["records"]
    if recorded is not None:
        assert recorded.items() <= ledger(space).items()
        assert summary["trials"]["trained"] + summary["finals"]["trained"] == ALL_RUNS - len(recorded)

    experiment = space.mlflow.get_experiment_by_name("promptsweep").experiment_id
    runs = space.mlflow.search_runs([experiment])
    assert Counter(run.data.tags.get("key") for run in runs) == Counter([None, *ledger(space)])
    assert [run.info.status for run in runs] == ["FINISHED"] * (1 + ALL_RUNS)
    assert "behind" not in summary["mlflow"]

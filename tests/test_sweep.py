"""Whole sweeps on real Ray, MLflow and a tiny model."""

import json
import math
import shutil
import statistics
from collections import Counter
from dataclasses import replace

import pytest
import tiny
from corpora import write_wcm
from scipy.special import logit
from workspace import Workspace, counts, invoke, invoke_json, write_tsv

from sweep.data.tasks import TASKS
from sweep.hardware import Machine
from trainables.backbone import Backbone
from trainables.classifier import Classifier
from trainables.config import TrialConfig
from trainables.device import default_device
from trainables.metrics import score
from trainables.model import Model
from trainables.trial import Trial
from trainables.tune import Worker

pytestmark = pytest.mark.usefixtures("shared_ray")


@pytest.fixture(scope="module")
def first_sweep(tmp_path_factory, tiny_model):
    with pytest.MonkeyPatch.context() as patch:
        space = Workspace(tmp_path_factory.mktemp("first sweep"), tiny_model)
        patch.chdir(space.path)
        patch.setattr(Machine, "detect", lambda: Machine(2, 0, 16 << 30))
        return space, space.run()


@pytest.fixture
def swept(first_sweep, space):
    """A copy of a finished sweep, to build on."""
    original, summary = first_sweep
    shutil.copytree(original.out, space.out)
    shutil.copy(original.path / "mlflow.db", space.path)
    return summary


def test_summary_and_tables_agree(space, swept):
    assert json.loads((space.out / "summary.json").read_text()) == swept
    assert (swept["format"], counts(swept), counts(swept, "finals")) == (1, (4, 4, 0, 0), (2, 2, 0, 0))
    scores = [seed["test"]["accuracy"] for seed in swept["seeds"]]
    assert swept["test"]["accuracy"] == pytest.approx(
        {"mean": statistics.mean(scores), "std": statistics.stdev(scores)}
    )
    for seed in swept["seeds"]:
        rows = [row for row in space.table("predictions") if row["seed"] == seed["seed"]]
        assert [row["text"] for row in rows] == list(space.test_rows.texts)
        assert statistics.mean(row["label"] == row["prediction"] for row in rows) == seed["test"]["accuracy"]
        loss = statistics.mean(-math.log(row[f"probability_{row['label']}"]) for row in rows)
        assert loss == pytest.approx(seed["test"]["loss"])


def test_the_best_dev_trial_wins_and_its_final_run_repeats_its_score(space, swept):
    for seed in swept["seeds"]:
        trials = [row for row in space.table("trials") if row["seed"] == seed["seed"]]
        best = max(trials, key=lambda row: (row["dev_accuracy"], -row["dev_loss"]))
        assert [row for row in trials if row["winner"]] == [best]
        assert (seed["config"]["lr"], seed["step"]) == (best["lr"], best["best_step"])
        assert (seed["dev"]["accuracy"], seed["dev"]["loss"]) == (best["dev_accuracy"], best["dev_loss"])


def test_a_warm_workers_result_equals_training_alone(space, swept):
    seed = swept["seeds"][-1]
    trial = Trial(
        TrialConfig(**seed["config"]), tiny.rows(32, 21), tiny.rows(32, 22), 21, "", swept["precision"]
    )
    alone = tiny.train(Backbone.load(str(space.model), default_device()), trial, score, keep_best=True)
    logits = alone.classifier.predict(space.test_rows.texts)
    assert score(space.test_rows.labels, logits) == pytest.approx(seed["test"], abs=1e-9)


def test_the_model_is_the_final_run_of_the_best_dev_seed(space, swept):
    best = max(swept["seeds"], key=lambda seed: (seed["dev"]["accuracy"], -seed["dev"]["loss"]))
    assert (swept["export"]["seed"], swept["export"]["test"]) == (best["seed"], best["test"])
    tested = [
        row["probability_positive"] for row in space.table("predictions") if row["seed"] == best["seed"]
    ]
    (space.out / "model").rename("first")
    assert counts(space.run(), "finals") == (2, 0, 2, 0)  # one more run makes it again
    for model in map(Model.load, ("first", space.out)):
        exported = model.predict_proba(space.test_rows.texts)[:, 1]
        assert logit(exported) * model.card.temperature == pytest.approx(logit(tested), abs=1e-4)


def test_the_baselines_are_the_commonest_class_and_the_untrained_model(space, swept):
    backbone, rows = Backbone.load(str(space.model), default_device()), space.test_rows
    zero_shot = score(
        rows.labels, Classifier(backbone, tiny.config(), swept["precision"]).predict(rows.texts)
    )
    assert swept["baselines"]["zero_shot"] == pytest.approx(zero_shot)
    assert (swept["baselines"]["majority"]["accuracy"], swept["baselines"]["zero_shot_rows"]) == (0.5, 40)
    assert "Zero-shot, on 40" in (space.out / "report.html").read_text()


def test_mlflow_mirrors_the_sweep(space, swept):
    parent = space.mlflow.get_run(swept["mlflow"]["run_id"])
    assert (parent.info.status, parent.data.params["space"]) == ("FINISHED", "dart_scl")
    assert parent.data.metrics["test_accuracy"] == swept["test"]["accuracy"]["mean"]
    children = space.children(swept)
    assert Counter(run.data.tags["stage"] for run in children) == {"search": 4, "final": 2}
    for run in children:
        assert run.info.status == "FINISHED"
        assert any("test" in name for name in run.data.metrics) == (run.data.tags["stage"] == "final")
        assert {"seed", "lr", "template"} <= set(run.data.params)
        assert {"train_rows", "dev_rows", "model_revision", "torch"} <= set(run.data.tags)
        assert (run.data.tags["batching"], run.data.metrics["seconds"] > 0) == ("packed", True)
    search = space.children(swept, "tags.stage = 'search'")[0]
    curve = space.mlflow.get_metric_history(search.info.run_id, "curve/dev_accuracy")
    assert sorted(point.step for point in curve) == [2, 4, 6, 8, 10, 12]
    assert search.data.metrics["dev_accuracy"] == max(point.value for point in curve)


def test_a_second_invocation_trains_nothing(space, swept):
    assert counts(space.run("--dry-run")) == (4, 0, 4, 0)
    again = space.run()
    assert (counts(again), counts(again, "finals")) == ((4, 0, 4, 0), (2, 0, 2, 0))
    assert (again["seeds"], again["mlflow"]["run_id"]) == (swept["seeds"], swept["mlflow"]["run_id"])
    assert len(space.children(again)) == 6
    assert not (space.out / "earlier").exists()
    assert f"Test accuracy: {swept['test']['accuracy']['mean']:.1%} ±" in invoke(*space.arguments()).stdout


def test_mlflow_is_caught_up_from_the_ledger(space, swept):
    interrupted, deleted = space.children(swept)[:2]
    space.mlflow.update_run(interrupted.info.run_id, status="RUNNING")
    space.mlflow.delete_run(deleted.info.run_id)
    assert [run.info.status for run in space.children(space.run())] == ["FINISHED"] * 6


def test_a_failing_mlflow_store_costs_no_trial(space, swept, monkeypatch):
    def locked(*arguments, **options):
        raise OSError("database is locked")

    with monkeypatch.context() as patch:
        patch.setattr("mlflow.MlflowClient.create_run", locked)
        behind = space.run("--search-only", lr="1e-4,1e-2,1e-5")
    assert behind["mlflow"]["behind"] == "database is locked"
    again = space.run("--search-only", lr="1e-4,1e-2,1e-5")
    assert (counts(again), len(space.children(again))) == ((6, 0, 6, 0), 8)


def test_a_wider_grid_trains_only_the_new_points_and_keeps_the_earlier_result(space, swept):
    wider = space.run(lr="1e-4,1e-2,3e-2")
    assert counts(wider) == (6, 2, 4, 0)
    assert json.loads((space.out / "earlier/1/summary.json").read_text()) == swept
    winners = space.children(wider, "tags.winner = 'true'")
    assert {(run.data.params["seed"], float(run.data.params["lr"])) for run in winners} == {
        (str(seed["seed"]), seed["config"]["lr"]) for seed in wider["seeds"]
    }


def test_flipping_every_test_label_changes_no_dev_score_and_no_winner(space, first_sweep):
    original, before = first_sweep
    flipped = replace(space.test_rows, labels=tuple(1 - label for label in space.test_rows.labels))
    write_tsv(space.data / "k-shot/SST-2/test.tsv", flipped)
    after = space.run()
    assert counts(after) == (4, 4, 0, 0)
    assert [row | {"seconds": 0} for row in space.table("trials")] == [
        row | {"seconds": 0} for row in original.table("trials")
    ]
    for old, new in zip(before["seeds"], after["seeds"], strict=True):
        assert (new["config"], new["dev"]) == (old["config"], old["dev"])
        assert new["test"]["accuracy"] == pytest.approx(1 - old["test"]["accuracy"])


def test_changed_rows_retrain_only_what_they_affect(space, swept):
    write_tsv(space.data / "k-shot/SST-2/16-21/train.tsv", tiny.rows(32, seed=99))
    write_tsv(space.data / "k-shot/SST-2/test.tsv", tiny.rows(10, seed=98))
    refused = invoke("final", "--from", space.out, "--data-dir", space.data)
    assert (refused.exit_code, "Seed 21's rows have changed" in refused.stderr) == (2, True)
    after = space.run()
    assert (counts(after), counts(after, "finals")) == ((4, 2, 2, 0), (2, 2, 0, 0))


def test_final_tests_the_winners_that_mlflow_holds(space, first_sweep):
    searched = space.run("--search-only")
    assert (searched["test"], counts(searched, "finals")) == (None, (0, 0, 0, 0))
    assert not (space.out / "predictions.parquet").exists()
    run_id = searched["mlflow"]["run_id"]

    tested = invoke_json("final", "--from", run_id)
    assert (tested["seeds"], tested["mlflow"]["run_id"]) == (first_sweep[1]["seeds"], run_id)
    assert (counts(tested), counts(tested, "finals")) == ((4, 0, 4, 0), (2, 2, 0, 0))
    assert len(space.table("trials")) == 4
    assert counts(invoke_json("final", "--from", space.out), "finals") == (2, 0, 2, 0)

    shutil.rmtree(space.out)
    assert invoke_json("final", "--from", run_id)["seeds"] == tested["seeds"]
    assert len(space.children(tested)) == 6
    assert (
        f"Pass its parent, {run_id}"
        in invoke("final", "--from", space.children(tested)[0].info.run_id).stderr
    )


def test_optuna_with_asha(space):
    options = ("--search", "optuna", "--trials", "10")
    grid = {"lr": "1e-5,1e-4,1e-3,1e-2", "batch_size": "2,4,8"}
    summary = space.run(*options, "--scheduler", "asha", **grid)
    trials = space.table("trials")
    pruned = [row for row in trials if row["status"] == "pruned"]
    assert counts(summary) == (20, 20, 0, 0)
    assert len({(row["seed"], row["lr"], row["batch_size"]) for row in trials}) == 20
    assert pruned
    assert all(row["steps"] < 12 and not row["winner"] for row in pruned)

    again = space.run(*options, "--scheduler", "asha", **grid)
    assert (counts(again), again["seeds"]) == ((20, 0, 20, 0), summary["seeds"])
    assert counts(space.run("--search-only", **grid)) == (24, 4 + len(pruned), 20 - len(pruned), 0)
    assert math.isnan(space.mlflow.get_run(summary["mlflow"]["run_id"]).data.metrics["test_accuracy"])


def test_a_diverged_trial_cannot_win_and_a_seed_needs_a_usable_one(space, swept):
    summary = space.run(lr="1e-4,1e-2,1e30")
    assert (counts(summary), summary["seeds"]) == ((6, 2, 4, 2), swept["seeds"])
    assert {row["reason"] for row in space.table("trials")} == {
        None,
        "the loss was no longer finite by update 2",
    }

    failed = invoke(*space.arguments("--search-only", lr="1e30"))
    assert (failed.exit_code, "Seed 13 has no usable search run" in failed.stderr) == (1, True)
    assert json.loads((space.out / "summary.json").read_text()) == summary


def test_a_crash_is_counted_and_tried_again_next_time(space, swept, monkeypatch):
    class Crashing(Worker):
        def step(self):
            raise MemoryError("no room")

    with monkeypatch.context() as patch:
        patch.setattr("sweep.executor.Worker", Crashing)
        summary = space.run("--seeds", "13", lr="1e-4,1e-2,1e-3")
    assert counts(summary) == (3, 1, 2, 1)
    assert space.table("trials")[-1]["reason"] == "MemoryError: no room"
    assert counts(space.run("--seeds", "13", "--dry-run", lr="1e-4,1e-2,1e-3")) == (3, 0, 2, 0)


@pytest.mark.slow
def test_a_record_that_cannot_be_written_stops_the_sweep_with_the_cause(space, swept, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full_disk)
        failed = invoke(*space.arguments(lr="1e-4,1e-2,1e-3"))
    assert (failed.exit_code, "No space left on device" in failed.stderr) == (1, True)
    assert counts(space.run("--search-only", lr="1e-4,1e-2,1e-3")) == (
        6,
        2,
        4,
        0,
    )  # so the workers were freed


# Between them, these also run each prompt and each contrastive term through a worker.
SPACE_OF = {
    "demo": "dart_scl",
    "sst2": "finetune_bbscl_random",
    "mr": "ptuning",
    "cr": "dart_scl_oversample",
    "subj": "discrete",
    "trec": "ptuning_bbscl_partition",
    "mnli": "dart_scl",
    "snli": "finetune",
    "qnli": "continuous",
    "mrpc": "ptuning_scl",
    "qqp": "hybrid",
    "overruling": "dart_bbscl_random",
    "tc": "ptuning_scl_oversample",
    "ade": "finetune_scl",
    "wcm": "hybrid",
    "sib200": "finetune_topics",
    "goemotions": "dart_bbscl_partition",
}


# One of each kind: published splits of pairs, a draw from a pool, two languages, and several labels.
IN_CI = ("mnli", "tc", "sib200", "goemotions")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in IN_CI else pytest.mark.slow) for name in TASKS]
)
def test_every_task_finishes_a_short_sweep(space, request, name):
    write_wcm(space.data / "topics/wcm")
    data = space.data if name in ("wcm", "demo") else request.getfixturevalue("real_data")
    where = ["--task", name, "--data-dir", data, "--model", space.model, "--out", space.out]
    short = ["--seeds", "13", "--quick", "--set", "lr=1e-3", "--set", "max_steps=2"]
    summary = invoke_json("run", "--space", SPACE_OF[name], *where, *short)
    task, rows = TASKS[name], space.table("predictions")
    assert (summary["metric"], counts(summary)) == (task.metric, (1, 1, 0, 0))
    assert set(summary["test"]) == {*task.metrics, "loss"}
    text = (rows[0]["text"], rows[0]["text2"]) if task.is_pair else rows[0]["text"]
    assert Model.load(space.out).predict([text]) == [rows[0]["prediction"]]
    assert ("text2" in rows[0], isinstance(rows[0]["label"], list)) == (task.is_pair, task.multilabel)
    assert (
        statistics.mean(row["label"] == row["prediction"] for row in rows)
        == summary["test"]["accuracy"]["mean"]
    )

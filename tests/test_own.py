"""From a user's file to a model, on real Ray and MLflow."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
from mlflow import MlflowClient, pyfunc
from sklearn.metrics import f1_score
from workspace import counts, invoke, invoke_json

import promptsweep
from sweep.hardware import Machine
from sweep.ledger import Ledger
from trainables.backbone import Backbone
from trainables.class_loss import probabilities
from trainables.config import TrialConfig
from trainables.device import default_device
from trainables.rows import NO_ROWS, Rows
from trainables.trial import Trial

pytestmark = pytest.mark.usefixtures("shared_ray")
SETTINGS = {"lr": [1e-6, 1e-2], "max_steps": 24, "eval_every": 8, "batch_size": 8}


def table(count, seed):
    rows = tiny.rows(count, seed)
    return pd.DataFrame({"Message": rows.texts, "Class": rows.labels}).drop_duplicates("Message")


def arguments(model, *extra, **settings):
    values = {key: ",".join(map(str, np.atleast_1d(value))) for key, value in (SETTINGS | settings).items()}
    sets = [part for key, value in values.items() for part in ("--set", f"{key}={value}")]
    return [
        "run",
        "--train",
        "rows.csv",
        "--space",
        "discrete",
        "--model",
        model,
        "--out",
        "out",
        *sets,
        *extra,
    ]


@pytest.fixture(scope="module")
def first_sweep(tmp_path_factory, tiny_model):
    with chdir(folder := tmp_path_factory.mktemp("own")), pytest.MonkeyPatch.context() as patch:
        patch.setattr(Machine, "detect", lambda: Machine(2, 0, 16 << 30))
        table(40, 0).to_csv("rows.csv", index=False)
        return folder, invoke_json(*arguments(tiny_model))


@pytest.fixture
def swept(first_sweep, space, tmp_path_factory):
    """The finished sweep, in a folder that is put back afterwards."""
    folder, summary = first_sweep
    spare = shutil.copytree(folder, tmp_path_factory.mktemp("spare"), dirs_exist_ok=True)
    with chdir(folder):
        yield summary
    shutil.copytree(spare, folder, dirs_exist_ok=True)
    shutil.rmtree(folder / "out")
    shutil.copytree(spare / "out", folder / "out")


def test_the_estimate_pools_every_rows_held_out_prediction(swept):
    rows, predicted = pd.read_csv("rows.csv"), pd.read_parquet("out/predictions.parquet")
    assert sorted(predicted.text) == sorted(rows.Message)
    estimate = swept["test"]["macro_f1"]
    assert estimate["mean"] == pytest.approx(f1_score(predicted.label, predicted.prediction, average="macro"))
    assert estimate["interval"][0] < estimate["mean"] <= estimate["interval"][1]
    assert (swept["protocol"], swept["metric"], counts(swept, "finals")) == (
        "folds",
        "macro_f1",
        (5, 5, 0, 0),
    )
    assert "without it" in swept["test_describes"]


def test_label_words_are_searched_for_in_each_fold(swept):
    words = {tuple(seed["config"]["label_words"]) for seed in swept["seeds"]}
    assert len(words) > 1
    assert all(word.isalpha() for each in words for phrase in each for word in phrase.split())


def test_the_model_is_the_best_config_trained_on_all_rows(swept, space):
    export, rows = swept["export"], pd.read_csv("rows.csv").sort_values("Message")
    by_rate = pd.read_parquet("out/trials.parquet").groupby("lr").dev_macro_f1.mean()
    assert (export["config"]["lr"], export["rows"], export["test"]) == (by_rate.idxmax(), len(rows), None)
    everything = Rows(tuple(rows.Message), tuple(rows.Class))
    trial = Trial(
        TrialConfig(**export["config"]), everything, NO_ROWS, export["seed"], "", swept["precision"]
    )
    alone = tiny.train(Backbone.load(str(space.model), default_device()), trial).classifier
    unseen = tiny.rows(30, seed=9)
    model = promptsweep.load("out")
    expected = probabilities(alone.predict(unseen.texts) / export["temperature"], multilabel=False)
    assert model.predict_proba(unseen.texts) == pytest.approx(expected, abs=0.02)  # its threads differ
    assert np.mean(np.array(model.predict(rows.Message), dtype=int) == rows.Class) > 0.7
    assert {path.suffix for path in Path("out/model").rglob("*.*")} <= {
        *(".json", ".safetensors"),
        *(".py", ".typed", ".txt", ".yaml"),  # for MLflow
    }


def test_a_repeated_command_trains_nothing_and_logs_the_model_once(swept, space):
    before = Path("out/model/classifier.json").stat().st_mtime_ns
    shown = invoke(*arguments(space.model)).stdout
    assert "text: 'Message'; label: 'Class'" in shown
    assert "Out-of-fold macro_f1" in shown
    assert "0 trained, 10 reused" in shown
    assert Path("out/model/classifier.json").stat().st_mtime_ns == before
    assert not Path("out/earlier").exists()

    client = MlflowClient(swept["mlflow"]["uri"])
    parent = client.get_run(swept["mlflow"]["run_id"])
    [logged] = client.search_logged_models([parent.info.experiment_id])
    assert (logged.model_uri, logged.status) == (swept["mlflow"]["model"], "READY")
    assert parent.data.metrics["test_macro_f1_low"] == swept["test"]["macro_f1"]["interval"][0]
    texts = pd.DataFrame({"Message": ["so fun", "a dull film"]})
    served = pyfunc.load_model(logged.artifact_location).predict(texts)
    assert served.to_dict("list") == promptsweep.load("out").columns(texts)


def test_a_lost_model_is_made_again(swept, space):
    before = promptsweep.load("out").predict_proba(["so fun"])
    shutil.rmtree("out/model")
    again = invoke_json("final", "--from", "out")
    assert (again["export"], again["test"]) == (swept["export"], swept["test"])
    assert counts(again, "finals") == (5, 0, 5, 0)
    assert promptsweep.load("out").predict_proba(["so fun"]) == pytest.approx(
        before, abs=0.01
    )  # on fewer threads


def test_a_held_out_row_has_no_say_in_its_fold_and_the_old_model_is_kept(swept, space):
    predicted = pd.read_parquet("out/predictions.parquet").query("seed == 13")
    ledger, rows = Ledger(Path("out/ledger")).keys(), pd.read_csv("rows.csv")
    # Still in its place among the sorted texts and in its class, so the folds stay as they are.
    rows.loc[rows.Message == predicted.text.iloc[0], "Message"] += " superb dull"
    rows.to_csv("rows.csv", index=False)
    again = invoke_json(*arguments(space.model, "--seeds", "13"))
    assert (counts(again), again["seeds"][0]["config"]) == ((2, 0, 2, 0), swept["seeds"][0]["config"])
    assert len(Ledger(Path("out/ledger")).keys() - ledger) == 1  # its final run
    kept = json.loads(Path("out/earlier/1/summary.json").read_text())
    assert promptsweep.load("out/earlier/1").card.temperature == kept["export"]["temperature"]


def test_fixed_files_search_once_and_test_labels_choose_nothing(space):
    def run(test, out):
        parts = {"train": table(30, 0), "dev": table(12, 1), "test": test}
        return promptsweep.run(
            **parts,
            space="discrete",
            model=space.model,
            seeds=[1, 2, 3],
            settings=SETTINGS,
            out=out,
            quiet=True,
        )

    test = table(20, 2)
    summary = run(test, "a")
    assert (summary.protocol, summary.trials.planned, summary.finals.planned) == ("one_search", 2, 3)
    assert [seed.seed for seed in summary.seeds] == [1, 2, 3]
    assert len({(seed.config["lr"], seed.step) for seed in summary.seeds}) == 1
    assert len({seed.test["loss"] for seed in summary.seeds}) == 3
    predicted = promptsweep.predict_frame(promptsweep.load(summary), test)
    assert list(predicted) == ["Message", "Class", "prediction", "probability_0", "probability_1"]
    assert summary.export.test["accuracy"] == (predicted.prediction == predicted.Class.astype(str)).mean()

    flipped = run(test.assign(Class=1 - test.Class), "b")
    assert flipped.export.test["accuracy"] == pytest.approx(1 - summary.export.test["accuracy"])
    for name in ("prompt.safetensors", "backbone/model.safetensors"):
        assert Path("a/model", name).read_bytes() == Path("b/model", name).read_bytes()
    assert flipped.export.temperature == summary.export.temperature


def test_few_multilabel_pairs_get_a_model_and_no_estimate(space, capsys):
    cues = [("dull", "fun"), ("fun", "okay"), ("okay", "dull"), ("fun", "fun"), ("dull", "so")] * 2
    rows = pd.DataFrame(
        {"premise": f"the {a} film {i}", "hypothesis": b, "labels": sorted({a, b})}
        for i, (a, b) in enumerate(cues)
    )
    summary = promptsweep.run(rows, model=space.model, settings={"epochs": 2})
    assert (summary.space, summary.protocol, summary.test) == ("auto", "no_estimate", None)
    assert capsys.readouterr().out.count("Too few rows for an estimate") == 2  # in the plan too
    answers = promptsweep.load(summary).predict([("so dull", "fun"), ("half", None)])
    assert set(answers[0]) <= {"dull", "fun", "okay", "so"}
    assert answers[1] is None

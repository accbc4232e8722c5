"""Studies: every shipped one plans, and each kind is drawn from real sweeps of a tiny model."""

import json
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient
from workspace import invoke, invoke_json

from sweep import executor
from sweep.hardware import Machine
from sweep.studies.definition import BUILT_IN

STUDY = """
title: Two <b>prompts</b>
methods: {Hybrid: hybrid, Continuous: continuous}
tasks: ["demo 2"]
vary: {virtual_tokens: [2, 3]}
seeds: [1, 2, 3]
test_rows: 40
set: {max_steps: 2, eval_every: 1}
"""


def test_every_table_and_figure_of_the_papers_has_a_study():
    numbers = {
        "a_table": range(1, 9),
        "a_figure": range(8, 15),
        "b_table": range(2, 8),
        "b_figure": range(4, 10),
    }
    assert {f"{kind}{number}" for kind in numbers for number in numbers[kind]} <= set(BUILT_IN)
    assert [line.split()[0] for line in invoke("study").stdout.splitlines()] == BUILT_IN


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_study_plans(space, name):
    cost = invoke_json("study", name, "--dry-run")
    assert cost["trials"] >= cost["finals"] >= 2 * cost["sweeps"]
    assert cost["sweeps"] or name == "b_table5"
    assert not Path("runs").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in BUILT_IN if not name.startswith("b_")])  # those need WCM
def test_the_real_data_has_the_rows_that_a_study_draws(space, real_data, name):
    assert invoke_json("study", name, "--dry-run", "--data-dir", real_data)["trials"]


def test_options_scale_a_study_down(space):
    full = invoke_json("study", "a_table7", "--dry-run")
    assert full == {"sweeps": 12, "trials": 24, "updates": 24 * 250, "finals": 24, "reused": 0}
    assert (
        invoke_json("study", "a_table7", "--dry-run", "--set", "max_steps=10", "--seeds", "1")["updates"]
        == 120
    )
    assert invoke_json("study", "b_table3", "--dry-run", "--set", "virtual_tokens=6,10")["sweeps"] == 2
    assert invoke_json("study", "b_figure9", "--dry-run", "--set", "virtual_tokens=9")["sweeps"] == 4


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ("method: {}", [], "Did you mean 'methods'"),
        ("tasks: [demmo]", [], "Hybrid, virtual_tokens=2 on demmo: Unknown task"),
        ("tasks: [demo x]", [], "whole numbers"),
        ("show: pie", [], "show: input should be"),
        ("against: [Discrete]", [], "Unknown method"),
        ("methods: {A: hybrid, B: hybrid}", [], "the same sweep"),
        ("methods: {A: discrete}", [], "virtual_tokens would have no effect"),
        ("show: lines\nvary: {schedule: [linear, constant]}", [], "Lines need a number"),
        ("show: lines\nvary: {}\ntasks: [demo 2, demo 3]", [], "differ in their imbalance"),
        ("show: bars\ntasks: [mrpc, trec]", [], "differ in metric"),
        ("metric: f1", [], "demo has no metric f1"),
        ("", ["--set", "temperature=1"], "no effect on any"),
    ],
)
def test_mistakes(space, lines, options, message):
    Path("base.yaml").write_text(STUDY)
    Path("mine.yaml").write_text(f"extends: base.yaml\n{lines}")
    result = invoke("study", "mine.yaml", "--dry-run", *options)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output


@pytest.fixture(scope="module")
def studied(tmp_path_factory, tiny_model, shared_ray):
    """Runs a study that differs from STUDY by some lines. All share one folder, and so their sweeps."""
    home = tmp_path_factory.mktemp("studies")
    (home / "base.yaml").write_text(STUDY)

    def run(name, lines=""):
        (home / f"{name}.yaml").write_text(f"extends: base.yaml\n{lines}")
        with chdir(home), pytest.MonkeyPatch.context() as patch:
            fits, execute = [], executor.execute
            patch.setattr(executor, "execute", lambda *arguments: fits.append(execute(*arguments)))
            patch.setattr(Machine, "detect", lambda: Machine(1, 0, 16 << 30))
            invoke_json("study", f"{name}.yaml", "--model", tiny_model)
        [folder] = home.glob(f"runs/studies/{name}-*")
        return folder, len(fits)

    return run, *run("table")


def test_a_table_comes_from_one_fit_and_a_repeat_trains_nothing(studied):
    run, folder, fits = studied
    assert (fits, run("table")) == (1, (folder, 0))
    assert {path.suffix for path in folder.glob("study.*")} == {".html", ".md", ".tex", ".csv", ".log"}
    summaries = [json.loads(path.read_text()) for path in folder.parent.glob("sweeps/*/summary.json")]
    table = (
        pd.read_csv(folder / "study.csv")
        .query("table == 'Test scores'")
        .set_index(["method", "task"])["mean"]
    )
    for own in summaries:
        task = f"demo (2), virtual_tokens={own['seeds'][0]['config']['virtual_tokens']}"
        assert table[own["space"].title(), task] == pytest.approx(own["test"]["accuracy"]["mean"])
    assert (len(table), list(folder.parent.glob("sweeps/*/model"))) == (4, [])
    client = MlflowClient(summaries[0]["mlflow"]["uri"])
    for summary in summaries:
        parent = client.get_run(summary["mlflow"]["run_id"])
        assert (parent.info.status, parent.data.metrics["test_score"]) == (
            "FINISHED",
            summary["test"]["accuracy"]["mean"],
        )
        assert [file.path for file in client.list_artifacts(parent.info.run_id)] == ["report.html"]


@pytest.mark.parametrize(
    ("show", "text", "figures"),
    [
        ("seeds", '<th dir="auto">seed 3</th>', 0),
        ("templates", "{virtual} {mask} {text}", 0),
        ("bars", "Continuous, virtual_tokens=3</text>", 1),
        ("lines", "mean text length</text>", 1),
        ("curves", "dev accuracy, %</text>", 1),
    ],
)
def test_the_same_sweeps_give_each_kind(studied, show, text, figures):
    folder, fits = studied[0](show, f"show: {show}")
    page = (folder / "study.html").read_text()
    assert (fits, text in page, "<b>" in page) == (0, True, False)
    assert [path.read_bytes()[:4] for path in folder.glob("figure-*.pdf")] == [b"%PDF"] * figures


def test_looking_inside_a_model(studied):
    one = "methods: {Hybrid: hybrid}\nvary: {virtual_tokens: [3]}\nseeds: [1]\n"
    pictured, _ = studied[0]("umap", one + "show: umap")
    assert "after training</text>" in (pictured / "figure-1.svg").read_text()
    ratios = pd.read_csv(pictured / "study.csv")
    assert (list(ratios.model), ratios.R_D.between(0.5, 1.5).all()) == (
        ["before training", "after training"],
        True,
    )
    folder, fits = studied[0]("words", one + "show: words")
    assert (fits, list(pd.read_csv(folder / "study.csv").token)) == (0, [1, 2, 3])
    [model] = folder.parent.glob("sweeps/*/model")
    shown = invoke("report", model.parent, "--analyses").stdout
    assert all(title in shown for title in ("Separability", "Nearest words", "Zero-shot, on 40"))

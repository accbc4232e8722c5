"""The docs' examples run, and the names that they give exist."""

import ast
import inspect
import json
import os
import pkgutil
import re
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import requests
import tiny
from openpyxl import load_workbook
from processes import served_model
from workspace import invoke, invoke_json

import promptsweep
from sweep.plan import make_plan
from sweep.request import Request
from trainables.config import TrialConfig
from trainables.contrastive import CONTRASTIVE_TERMS
from trainables.prompts import PROMPTS

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_readmes_first_screen_and_the_python_page_run(shared_ray, space, monkeypatch, capsys):
    """As written, but for a tiny model and a shorter training."""
    shutil.copytree(DOCS.parent / "examples", "examples")
    install, sweep, predict, serve = map(shlex.split, blocks("../README.md", "sh")[0].splitlines())
    assert install == ["pip", "install", "."]
    for (python, flag, module, *options), extra in [
        (sweep, ["--model", space.model, "--set", "epochs=1"]),
        (predict, []),
    ]:
        assert (python, flag) == ("python", "-m")
        result = invoke(module.removeprefix("sweep."), *options, *extra)
        assert result.exit_code == 0, result.output
    teams, rows = {"billing", "delivery", "technical"}, load_workbook("labelled.xlsx").active.values
    assert [row[2] in teams for row in rows] == [False, *[True] * 5]

    [(path, request)] = re.findall(
        r"curl localhost:5000(\S+) .* -d '(.*)'", blocks("classifier.md", "sh")[-1]
    )
    with served_model([sys.executable, "-m", *serve], os.environ) as url:
        [answer] = requests.post(url + path, json=json.loads(request), timeout=60).json()["predictions"]
    assert answer["prediction"] in teams

    small = {"model": space.model, "settings": {"max_steps": 0}, "seeds": [13], "quiet": True}
    monkeypatch.setattr(promptsweep, "run", partial(promptsweep.run, **small))
    for page in ("../README.md", "python.md"):
        exec(blocks(page, "python")[0], {})
        assert set(ast.literal_eval(capsys.readouterr().out.splitlines()[-1])) <= teams
    assert len(pd.read_parquet("labelled.parquet")) == 5


def test_every_config_key_and_option_is_documented():
    keys = (DOCS / "spaces.md").read_text().partition("## Config keys")[2]
    assert re.findall(r"^\| `(\w+)`", keys, re.MULTILINE) == list(TrialConfig.model_fields)
    options = set(re.findall(r"^  (--[\w-]+)", invoke("run", "--help").stdout, re.MULTILINE)) - {"--help"}
    assert "--space" in options
    assert options <= set(re.findall(r"--[\w-]+", (DOCS / "sweeps.md").read_text()))
    arguments = {f"--{name.replace('_', '-')}" for name in inspect.signature(promptsweep.run).parameters}
    assert options ^ arguments == {"--set", "--settings", "--quiet", "--dry-run", "--json", "--list"}


@pytest.mark.parametrize(
    "name",
    sorted(re.findall(r"`((?:trainables|sweep|search_spaces)\.[\w.]+)`", (DOCS / "methods.md").read_text())),
)
def test_the_map_of_the_papers_names_real_code(name):
    assert callable(pkgutil.resolve_name(name))


def test_the_example_space_plans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.yaml").write_text(blocks("spaces.md", "yaml")[0])
    planned = make_plan(Request("mine.yaml", task="mr"), dry_run=True)
    assert (planned.trials, planned.grid.points[0].label_words) == (20, ("bad", "good"))


def test_the_example_study_plans(space):
    Path("mine.yaml").write_text(blocks("studies.md", "yaml")[0])
    assert invoke_json("study", "mine.yaml", "--dry-run")["sweeps"] == 12


@pytest.mark.parametrize(("name", "page"), [("report", "reports.md"), ("study", "studies.md")])
def test_every_option_of_the_other_commands_is_documented(name, page):
    options = set(re.findall(r"^  (--[\w-]+)", invoke(name, "--help").stdout, re.MULTILINE)) - {"--help"}
    assert options <= set(re.findall(r"--[\w-]+", (DOCS / page).read_text()))
    assert options


def test_links_between_the_pages_lead_somewhere():
    for page in [*DOCS.glob("*.md"), DOCS.parent / "README.md"]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], (
                    page.name
                )


def test_the_example_prompt_and_term_train(monkeypatch):
    defined = {}
    exec("\n".join(blocks("extending.md", "python")), defined)
    monkeypatch.setitem(PROMPTS, "dart", defined["FreeVectors"])
    monkeypatch.setitem(CONTRASTIVE_TERMS, "scl", defined["Undersampled"])
    trial = tiny.trial(prompt="dart", contrastive="scl", max_steps=40, eval_every=20)
    first, last = tiny.train(tiny.backbone(), trial).curve
    assert last.train["total"] < first.train["total"]

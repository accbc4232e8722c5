"""The docs' examples run, and the names that they give exist."""

import pkgutil
import re
from pathlib import Path

import pytest
import tiny
from workspace import invoke

from sweep.plan import make_plan
from sweep.request import Request
from trainables.config import TrialConfig
from trainables.contrastive import CONTRASTIVE_TERMS
from trainables.prompts import PROMPTS

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_every_config_key_and_option_is_documented():
    keys = (DOCS / "spaces.md").read_text().partition("## Config keys")[2]
    assert re.findall(r"^\| `(\w+)`", keys, re.MULTILINE) == list(TrialConfig.model_fields)
    options = set(re.findall(r"^  (--[\w-]+)", invoke("run", "--help").stdout, re.MULTILINE)) - {"--help"}
    assert "--space" in options
    assert options <= set(re.findall(r"--[\w-]+", (DOCS / "sweeps.md").read_text()))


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


def test_the_example_prompt_and_term_train(monkeypatch):
    defined = {}
    exec("\n".join(blocks("extending.md", "python")), defined)
    monkeypatch.setitem(PROMPTS, "dart", defined["FreeVectors"])
    monkeypatch.setitem(CONTRASTIVE_TERMS, "scl", defined["Undersampled"])
    trial = tiny.trial(prompt="dart", contrastive="scl", max_steps=40, eval_every=20)
    first, last = tiny.train(tiny.backbone(), trial).curve
    assert last.train["total"] < first.train["total"]

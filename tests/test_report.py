"""Reports and comparisons of finished sweeps."""

import io
import itertools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from outcomes import write_sweep
from playwright.sync_api import sync_playwright
from sklearn.metrics import confusion_matrix
from workspace import invoke

from sweep.reports.analyses import separability
from sweep.reports.outcome import Outcome
from sweep.reports.single import sweep_blocks

AWKWARD = "<script>alert(1)</script> 50% & $x_1$ {{7*7}} \\input{x} [a] |"
CHINESE, UYGHUR = "今天天气很好", "بۈگۈن ھاۋا بەك ياخشى"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report(*arguments):
    result = invoke("report", *arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def compared(*arguments):
    table = pd.read_csv(io.StringIO(report(*arguments, "--format", "csv")))
    return [rows.dropna(axis=1, how="all") for _, rows in table.groupby("table", sort=False)]


def blocks_of(folder):
    return {block.title: block for block in sweep_blocks(Outcome.load(Path(folder)))}


def test_the_report_finds_what_was_planted():
    points = itertools.product([1e-5, 1e-4, 1e-3], [4, 8], [0.0, 0.1])
    grid = [
        (
            {"weight_decay": decay, "batch_size": batch, "lr": lr},
            0.5 + 0.25 * (lr == 1e-4) + 0.05 * (batch == 8),
        )
        for lr, batch, decay in points
    ]
    summary = write_sweep(Path("a"), labels=("x", "y", "z"), grid=grid)
    blocks = blocks_of("a")
    assert [row[0] for row in blocks["Which settings mattered"].rows] == ["lr", "batch_size", "weight_decay"]
    heat = blocks["The search"]
    assert (heat.header, heat.rows[1]) == (
        ["lr", "batch_size 4", "batch_size 8"],
        ["0.0001", "75.0%", "80.0%"],
    )
    *_, tied, dev, test, gap = blocks["Each seed's winner"].rows[0]
    assert (tied, dev, test) == ("2 of 12", "75.0%", f"{summary.seeds[0].test['accuracy']:.1%}")
    assert float(gap) == pytest.approx(float(test[:-1]) - 75, abs=0.11)

    rows = pd.read_parquet("a/predictions.parquet")
    counts = [[int(cell) for cell in row[1:]] for row in blocks["Confusion matrix"].rows]
    assert counts == confusion_matrix(rows.label, rows.prediction).tolist()
    wrong = rows[rows.label != rows.prediction]
    surest = wrong.loc[
        wrong.filter(like="probability").max(axis=1) == wrong.filter(like="probability").max().max()
    ]
    assert blocks["The most confident mistakes"].rows[0][:3] == list(
        surest.iloc[0][["text", "label", "prediction"]]
    )


def test_ranges_are_binned_and_a_flat_search_says_so():
    rates = np.geomspace(1e-6, 1e-3, 40).tolist()
    write_sweep(Path("a"), grid=[({"lr": lr, "batch_size": 4 + i % 2}, 0.9) for i, lr in enumerate(rates)])
    blocks = blocks_of("a")
    assert len(blocks["The search"].rows) == 8
    assert "every config scored the same" in blocks["Which settings mattered"].note


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_a_browser_text_stays_text_and_nothing_is_fetched():
    write_sweep(Path("a"), right=0, labels=(AWKWARD, CHINESE), texts=[AWKWARD, CHINESE, UYGHUR], task=AWKWARD)
    report("a")
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        events, requests = [], []
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := Path("a/report.html").resolve().as_uri(), wait_until="networkidle")
        assert (events, requests, page.locator("script").count()) == ([], [address], 0)
        assert AWKWARD in page.title()
        assert {AWKWARD, CHINESE, UYGHUR} <= set(page.locator("td").all_inner_texts())
        assert page.get_by_text(UYGHUR).evaluate("cell => getComputedStyle(cell).direction") == "rtl"
        assert page.locator("svg").bounding_box()["height"] > 200


def test_text_stays_text_in_the_other_formats():
    write_sweep(Path("a"), right=0, texts=[AWKWARD, "=1+1", "two\nlines"])
    assert (
        r"\textless{}script\textgreater{}alert(1)\textless{}/script\textgreater{} 50\% \& \$x\_1\$ "
        r"\{\{7{*}7\}\} \textbackslash{}input\{x\} {[}a{]} \textbar{} & bad"
    ) in report("a", "--format", "tex")
    markdown = report("a", "--format", "md")
    assert r"| \<script\>alert(1)\</script\> 50% \& \$x_1\$ {{7\*7}} \\input{x} \[a\] \| | bad" in markdown
    assert "| two lines |" in markdown
    assert {AWKWARD, "'=1+1", "two\nlines"} <= set(
        pd.read_csv(io.StringIO(report("a", "--format", "csv"))).text
    )
    assert "<script>alert(1)</script>" in report("a")


def test_a_comparison_over_two_tasks():
    for task in ("sst2", "cr"):
        first = write_sweep(Path(task, "a"), 0.8, task=task)
        write_sweep(Path(task, "b"), 0.8, task=task)
        best = write_sweep(Path(task, "c"), 0.95, task=task)
    folders = [f"{task}/{method}" for task in ("sst2", "cr") for method in "abc"]
    scores, differences = compared(*folders)
    own = scores.query("method == 'c' and task == 'cr (16)'").iloc[0]
    assert (own["mean"], own["std"]) == pytest.approx((best.test["accuracy"].mean, best.test["accuracy"].std))
    assert list(differences.task) == ["sst2 (16)", "cr (16)", "average"] * 2
    assert list(differences.p < 0.05) == list(differences.low > 0) == [False] * 3 + [True] * 3
    assert differences["mean"].iloc[4] == pytest.approx(
        best.test["accuracy"].mean - first.test["accuracy"].mean
    )
    assert differences["mean"].iloc[5] == pytest.approx(differences["mean"].iloc[3:5].mean())

    [alone] = compared("cr/a", "cr/c")[1].itertuples()
    assert differences.p.iloc[4] == pytest.approx(6 * alone.p)
    assert len(compared(*folders, "--all-pairs")[1]) == 9
    assert set(compared(*folders, "--against", "c", "--metric", "f1")[1].against) == {"c"}
    assert "better" in report(*folders, "--output", "table.html")
    assert "corrected for 6 comparisons" in Path("table.html").read_text()


def test_too_few_seeds_cannot_tell_and_other_shots_are_not_paired():
    write_sweep(Path("a"), 0.6, seeds=(1, 2, 3))
    write_sweep(Path("b"), 0.9, seeds=(2, 3, 4))
    write_sweep(Path("c"), 0.9, shots=(8, 24))
    assert "cannot tell" in report("a", "b")
    assert "p" not in compared("a", "b")[1]
    assert "Nothing is paired" in report("a", "c")


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        ({"texts": [f"other {i}" for i in range(400)]}, [], "seed 1 saw different test rows"),
        ({"train_rows": "other"}, [], "seed 1 saw different train rows"),
        ({"seeds": (7, 8, 9)}, [], "share no seed"),
        ({}, ["nowhere"], "holds no finished sweep"),
        ({}, ["a"], "named twice"),
        ({}, ["--metric", "acuracy"], "Did you mean 'accuracy'"),
        ({}, ["--against", "z"], "Unknown method"),
        ({}, ["--output", "table.doc"], "end its name in"),
        ({}, ["--output", "no/table.md"], "Cannot write"),
        ({}, ["--analyses"], "takes one folder"),
    ],
)
def test_refusals(other, options, message):
    write_sweep(Path("a"))
    write_sweep(Path("b"), **other)
    result = invoke("report", "a", "b", *options)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output


@pytest.mark.parametrize("seed", range(3))
def test_separability_is_its_definition(seed):
    rng = np.random.default_rng(seed)
    classes = np.r_[0, 0, 1, 1, 2, 2, rng.integers(0, 3, 20)]
    states = rng.normal(size=(26, 5)) + classes[:, None]

    def distance(a, b):
        pairs = itertools.product(np.flatnonzero(classes == a), np.flatnonzero(classes == b))
        return np.mean([((states[i] - states[j]) ** 2).sum() for i, j in pairs if i != j])

    between = np.mean([distance(a, b) for a, b in itertools.combinations(range(3), 2)])
    assert separability(states, classes) == pytest.approx(
        np.mean([distance(c, c) for c in range(3)]) / between
    )

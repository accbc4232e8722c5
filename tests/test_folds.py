"""How own rows are split, named and scored. Nothing here trains."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
from scipy.special import softmax
from workspace import invoke

import promptsweep
from sweep.choice import best_on_average, refit_config
from sweep.data.labelled import Reading
from sweep.data.own import OwnData, is_english, words_of
from sweep.estimate import intervals, pooled_scores
from sweep.folder import Manifest
from sweep.ledger import Record
from sweep.plan import make_plan
from sweep.request import Request
from trainables.calibration import fit_temperature
from trainables.errors import InputError
from trainables.metrics import score
from trainables.ranking import Evaluation

pytestmark = pytest.mark.usefixtures("space")


def frame(*sizes, prefix="the text", names="abcdefgh"):
    labels = [f"kind {name * 2}" for name, size in zip(names, sizes, strict=False) for _ in range(size)]
    return pd.DataFrame({"text": [f"{prefix} {i}" for i in range(len(labels))], "label": labels})


def plan(train, **options):
    parts = {"train": train} | {part: options.pop(part) for part in ("dev", "test") if part in options}
    return make_plan(Request(own=parts, **options), dry_run=True)


@pytest.mark.parametrize("seed", range(25))
def test_folds_hold_out_every_row_once_and_keep_the_classes_proportions(seed):
    rng = np.random.default_rng(seed)
    sizes = [*rng.integers(7, 30, rng.integers(3, 6)), rng.integers(1, 4)]  # the last class is tiny
    rows = frame(*sizes)
    rows = pd.concat([rows, rows.sample(5, random_state=seed).assign(text=lambda r: r.text.str.upper())])
    planned = plan(rows)
    splits = list(planned.splits.values())
    assert (planned.protocol, len(splits)) == ("folds", 5)
    everything = Counter(f"the text {i}" for i in range(sum(sizes)))
    assert Counter(text for split in splits for text in split.test.texts) == everything
    for split in splits:
        assert Counter(split.train.texts + split.dev.texts + split.test.texts) == everything
        assert set(split.dev.labels) <= set(split.train.labels)
        assert all(abs(split.test.labels.count(c) - size / 5) < 1 for c, size in enumerate(sizes))


def test_the_order_of_the_rows_changes_nothing():
    rows = frame(20, 12, 9)
    assert plan(rows).splits == plan(rows.sample(frac=1, random_state=0)).splits


def test_fewer_seeds_run_fewer_of_the_same_folds():
    assert plan(frame(20, 20), seeds=[13]).splits[13] == plan(frame(20, 20)).splits[13]


def test_dev_rows_are_capped():
    split = plan(frame(2000, 1000)).split
    assert (len(split.train), len(split.test), Counter(split.dev.labels)) == (2200, 600, {0: 134, 1: 66})


@pytest.mark.parametrize(
    ("parts", "options", "protocol", "sizes", "searches", "refits"),
    [
        ((), {}, "folds", (24, 8, 8), 5, True),
        (("dev",), {}, "folds", (32, 6, 8), 5, False),
        (("test",), {}, "seeds", (32, 8, 6), 5, True),
        (("dev", "test"), {}, "one_search", (40, 6, 6), 1, False),
        ((), {"shots": [4]}, "seeds", (8, 8, 24), 5, False),
        (("dev",), {"shots": [2, 4]}, "seeds", (6, 6, 34), 5, False),
        (("test",), {"shots": [4]}, "seeds", (8, 8, 6), 5, False),
    ],
)
def test_the_files_decide_the_protocol(parts, options, protocol, sizes, searches, refits):
    planned = plan(frame(20, 20), **{part: frame(3, 3, prefix=part) for part in parts}, **options)
    assert (planned.protocol, len(planned.grids), len(planned.splits)) == (protocol, searches, 5)
    for split in planned.splits.values():
        assert (len(split.train), len(split.dev), len(split.test), split.refits) == (*sizes, refits)
        assert len({*split.train.texts, *split.dev.texts, *split.test.texts}) == sum(sizes)
    assert len(planned.own.all_rows) == 40 + 6 * ("dev" in parts)


@pytest.mark.parametrize("sizes", [(9, 9), (2, 2), (20, 2, 2), (3, 1)])
def test_too_few_rows_for_an_estimate_still_search(sizes):
    planned = plan(frame(*sizes))
    assert (planned.protocol, planned.tests) == ("no_estimate", False)
    for split in planned.splits.values():
        assert (len(split.train) + len(split.dev), len(split.test)) == (sum(sizes), 0)
        assert split.dev
        assert set(split.train.labels) == set(range(len(sizes)))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (frame(1, 1), {}, "at least two texts"),
        (frame(4, 4), {"shots": [2]}, "leaving none to test"),
        (frame(9, 3), {"shots": [2]}, "'kind bb' needs 4 and has 3"),
        (frame(10, 10), {"seeds": range(21)}, "too few for a fold"),
        (frame(10, 10), {"task": "sst2"}, "leave --task"),
        (
            frame(10, 10),
            {"settings": {"label_words": (("a", "b", "c"),)}},
            "one for each of kind aa, kind bb",
        ),
    ],
)
def test_mistakes(rows, options, message):
    with pytest.raises(InputError, match=message):
        plan(rows, **options)


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (["Billing", "lateDelivery", "TECH_SUPPORT"], ("billing", "late delivery", "tech support")),
        (["1 - bad", "2 - good"], ("bad", "good")),
        (["\u597d", "\u574f"], ("\u597d", "\u574f")),
        (["complaint", "no complaint"], ("complaint", "no complaint")),
        (["0", "1"], None),
        (["LABEL_0", "LABEL_1"], None),
        (["A", "B"], None),
        (["false", "true"], None),
        (["1 star", "2 star"], None),
        (["spam", "0"], None),
    ],
)
def test_label_words_come_from_names_that_say_something(labels, words):
    assert words_of(labels) == words


def test_auto_suits_itself_to_the_rows():
    def tried(key, rows, **options):
        return {getattr(point, key) for point in plan(rows, **options).grid.points}

    balanced, numbered = frame(20, 15), frame(20, 15).replace({"kind aa": 0, "kind bb": 1})
    assert not any("bbscl" in term for term in tried("contrastive", balanced))
    assert any("bbscl" in term for term in tried("contrastive", frame(24, 8)))
    assert tried("metric", balanced) == {"macro_f1"}
    assert ("kind aa", "kind bb") in tried("label_words", balanced)
    assert all(point.search_label_words for point in plan(numbered).grid.points if point.prompt != "none")
    assert tried("search_label_words", numbered, settings={"label_words": (("bad", "good"),)}) == {0}
    assert (plan(balanced).strategy.search, plan(balanced).strategy.elastic) == ("auto", True)
    assert not plan(balanced, budget="2m").strategy.elastic
    assert plan(balanced, search="grid").strategy.budget is None
    assert "xlm" in plan(frame(20, 15, prefix="Die Lieferung ist zu sp\xe4t")).identity.model
    assert "xlm" not in plan(balanced).identity.model


@pytest.mark.parametrize(
    ("text", "english"),
    [
        ("my parcel never came", True),
        ("Het pakket is niet aangekomen of was kapot", False),
        ("\u6211\u7684\u5305\u88f9\u6ca1\u6709\u5230 " * 5 + "to", False),
    ],
)
def test_english_is_told_from_other_languages(text, english):
    assert is_english([text]) == english


def test_other_rows_or_columns_are_another_sweep():
    rows = frame(10, 10).assign(mood=["up", "down"] * 10)
    plans = [plan(rows), plan(rows[1:]), plan(rows, reading=Reading(label_columns=("mood",)))]
    assert len({planned.folder.path for planned in plans}) == 3
    assert OwnData.read({"train": rows}, Reading()).files == {"train": None}


def trial(seed, lr, accuracy, status="complete", reason=None, **values):
    curve = (Evaluation(step=10, dev={"accuracy": accuracy, "loss": 1}),)
    facts = {"key": f"{seed}{lr}", "stage": "search", "finished_at": 0, "provenance": {}, "reason": reason}
    return Record(seed=seed, config=tiny.config(lr=lr, **values), curve=curve, status=status, **facts)


def test_the_models_config_is_the_best_over_all_folds_not_in_one():
    steady = [trial(1, 1, 0.8), trial(2, 1, 0.8, stop_after=7, reason="the budget"), trial(3, 1, 0.5)]
    lucky = [trial(1, 2, 1.0), trial(2, 2, 0.5, "pruned"), trial(3, 2, 0.5)]
    untried = [trial(1, 3, 1.0), trial(2, 3, 1.0, "diverged")]
    on_easy_folds = [trial(1, 4, 0.78), trial(2, 4, 0.78)]
    assert best_on_average([*lucky, *untried, *on_easy_folds, *steady]) == steady
    better = [trial(2, 5, 0.8), trial(3, 5, 0.55)]
    assert best_on_average([*steady, *better]) == better
    shorter = [trial(seed, 1, 0.9, stop_after=3) for seed in (1, 2, 3)]
    assert best_on_average([*steady, *shorter]) == shorter


@pytest.mark.parametrize(
    ("values", "all_rows", "updates"),
    [
        ({"epochs": 9}, 48, 15),
        ({"epochs": 9}, 4800, 20),
        ({"max_steps": 12}, 48, 12),
        ({"epochs": 9, "stop_after": 10, "reason": "the budget ended it"}, 48, 40),
        ({"epochs": 5, "stop_after": 10, "reason": "the budget ended it"}, 48, 30),
    ],
)
def test_a_refit_sees_each_row_as_often_within_reason(values, all_rows, updates):
    config = refit_config([trial(1, 1, 0.8, **values)], 32, all_rows, fewest=40)
    assert (config.last_step(all_rows), config.eval_every) == (updates, updates)


@pytest.mark.parametrize("multilabel", [False, True])
def test_pooled_probabilities_score_as_their_logits_do(multilabel):
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(size=(40, 3)), rng.integers(0, 3, 40).tolist()
    labels = [(label,) for label in labels] if multilabel else labels
    probabilities = 1 / (1 + np.exp(-logits)) if multilabel else softmax(logits, 1)
    assert pooled_scores(labels, probabilities) == pytest.approx(score(labels, logits))


@pytest.mark.parametrize(("shares", "right"), [([0.5, 0.5], 0.97), ([0.7, 0.2, 0.1], 0.7)])
def test_the_interval_holds_the_true_score_about_95_times_in_100(shares, right):
    rng = np.random.default_rng(0)

    def sample(rows):
        labels = rng.choice(len(shares), rows, p=shares)
        guesses = np.where(rng.random(rows) < right, labels, rng.choice(len(shares), rows, p=shares))
        return labels.tolist(), np.eye(len(shares))[guesses]

    truth = score(*sample(50_000))["macro_f1"]
    ends = np.array([intervals(*sample(50))["macro_f1"] for _ in range(150)])
    assert np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1])) >= 0.91  # two standard errors below
    assert np.mean(ends[:, 1] - ends[:, 0]) < 0.4


@pytest.mark.parametrize("true_temperature", [0.5, 4])
def test_calibration_finds_the_temperature_at_which_labels_were_drawn(true_temperature):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(5000, 3)) * 2 * true_temperature
    labels = (logits / true_temperature + rng.gumbel(size=logits.shape)).argmax(1).tolist()
    assert fit_temperature(labels, logits) == pytest.approx(true_temperature, rel=0.1)


def test_a_few_right_rows_do_not_make_a_model_certain():
    logits = np.eye(2)[[0, 1] * 4] * 12
    assert softmax(logits / fit_temperature([0, 1] * 4, logits), 1).max() == pytest.approx(0.9, abs=0.001)


def test_a_lone_label_is_pointed_out_and_a_moved_file_keeps_its_sweep(space):
    frame(10, 10, 1).to_csv("rows.csv", index=False)
    assert "Only one row is labelled 'kind cc'" in invoke("run", "--train", "rows.csv", "--dry-run").stdout
    first = plan("rows.csv", out=space.out)
    with first.folder.claim(Manifest(identity=first.identity)):
        moved = Path("rows.csv").rename(space.data / "rows.csv")
    assert plan(moved, out=space.out).splits == first.splits
    with pytest.raises(InputError, match="holds another sweep"):
        plan(moved.rename("others.csv"), out=space.out)


@pytest.mark.parametrize("option", [{"search": "Grid"}, {"precision": "float32"}, {"cpus_per_trial": "all"}])
def test_a_mistaken_argument_from_python(option):
    with pytest.raises(InputError, match=next(iter(option.values()))):
        promptsweep.run(frame(10, 10), text_column=1, **option)

import hashlib
import shutil
import tarfile
from collections import Counter
from itertools import combinations

import datasets
import pytest
import tiny
from corpora import HUB, write_hub_copy, write_wcm
from workspace import invoke, write_tsv

from sweep.data import draw, lmbff
from sweep.data.draw import comparable
from sweep.data.splits import load_splits, source_of
from sweep.data.tasks import TASKS
from trainables.errors import InputError
from trainables.rows import Rows, membership, sides

CSV_TASKS = ["mr", "cr", "subj", "trec"]


def load(name, data_dir=None, shots=None, seeds=None, source=None):
    task = TASKS[name]
    shots = shots or task.shots
    per_class = [shots] * len(task.labels) if isinstance(shots, int) else shots
    return load_splits(task, source_of(task, source, data_dir), data_dir, per_class, seeds or task.seeds)


def parts(split):
    return split.train, split.dev, split.test


def class_counts(rows):
    return [count for _, count in sorted(Counter(rows.labels).items())]


def assert_no_text_is_in_two(split):
    texts = [{side for text in rows.texts for side in comparable(text)} for rows in parts(split)]
    assert not any(first & second for first, second in combinations(texts, 2))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Where `datasets` looks for a folder of a data set's name before it would ask the Hub."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(lmbff, "ARCHIVE", (tmp_path / "datasets.tar").as_uri())
    return tmp_path


@pytest.mark.parametrize("name", HUB)
def test_hub_labels_are_mapped_by_name(hub, name):
    write_hub_copy(hub, name)
    [split], task = load(name, shots=2, seeds=[1]).values(), TASKS[name]
    for rows in parts(split):
        numbers = [int(sides(text)[0].split()[-1]) for text in rows.texts]
        assert (membership(rows.labels, len(task.labels)) == membership(numbers, len(task.labels))).all()
        assert set(numbers) == set(range(len(task.labels)))
        assert [side.split()[0] for side in sides(rows.texts[0])] == HUB[name][2]
    if task.split is draw.k_shot:
        held_out = "test" if name in (*CSV_TASKS, "goemotions") else "validation"
        origins = [{sides(text)[0].split()[-2] for text in rows.texts} for rows in parts(split)]
        assert origins == [{"train"}, {"train"}, {held_out + "_matched" * (name == "mnli")}]


@pytest.mark.parametrize(
    ("labels", "message"),
    [([{"label": 0}], "no column 'label_text'"), ([{"label_text": "meh"}], "label 'meh'")],
)
def test_a_hub_schema_that_has_changed(hub, labels, message):
    write_hub_copy(hub, "cr", (*HUB["cr"][:3], labels))
    with pytest.raises(InputError, match=message):
        load("cr")


@pytest.mark.parametrize("name", ["cr", "wcm"])
def test_a_hub_that_cannot_be_reached(hub, name):
    with pytest.raises(InputError, match="Cannot load the data set"):
        load(name)


@pytest.mark.parametrize(("available", "uyghur"), [(300, 292), (100, 100)])
def test_wcm_from_the_hub_or_a_folder(hub, available, uyghur):
    cached = hub / "hub/datasets--hfl--wcm-v2"
    write_wcm(cached / "snapshots" / ("a" * 40), available)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("a" * 40)
    write_wcm(hub / "data/topics/wcm", available)
    splits = load("wcm")
    assert splits == load("wcm", hub / "data")
    assert len({split.train for split in splits.values()}) == 3
    balanced = load("wcm", shots=16)[1]
    assert (class_counts(balanced.train), balanced.test) == ([16] * 10, splits[1].test)
    for split in splits.values():
        everything = split.train + split.dev + split.test
        assert [len(rows) for rows in parts(split)] == [100, 100, 385]
        assert Counter(text.split()[-2] for text in everything.texts) == {"ug": uyghur, "zh": 585 - uyghur}
        assert [int(text[-1]) for text in everything.texts] == list(everything.labels)
        assert class_counts(split.train) == pytest.approx(
            [n * 100 / 585 for n in class_counts(everything)], abs=2
        )
        assert_no_text_is_in_two(split)


def write_archive(hub, original):
    with tarfile.open(hub / "datasets.tar", "w") as archive:
        archive.add(original, "original")


@pytest.mark.parametrize("name", CSV_TASKS)
def test_the_pools_and_the_archive_both_reproduce_the_published_splits(hub, real_data, name):
    original = hub / "data/original" / name
    original.mkdir(parents=True)
    shutil.copyfile(real_data / "original" / name / "train.csv", original / "train.csv")
    shutil.copyfile(real_data / "k-shot" / name / "test.csv", original / "test.csv")
    write_archive(hub, original.parent)
    assert load(name, hub / "data") == load(name, real_data) == load(name, source="lm-bff")


def test_glue_splits_from_the_archive_are_checked_against_their_sums(hub, monkeypatch):
    with pytest.raises(InputError, match="Cannot get file:"):
        load("sst2", source="lm-bff")
    pool, test = tiny.rows(90), tiny.rows(9, seed=1)
    write_tsv(hub / "original/SST-2/train.tsv", pool)
    write_tsv(hub / "original/SST-2/dev.tsv", test)
    write_archive(hub, hub / "original")
    with pytest.raises(InputError, match="do not match its published md5"):
        load("sst2", source="lm-bff")

    expected = {
        seed: draw.k_shot({"pool": pool, "test": test}, "ab", [16, 16], seed, True) for seed in lmbff.SEEDS
    }
    sums = ""
    for rows in [*(rows for split in expected.values() for rows in parts(split)[:2]), test]:
        write_tsv(hub / "one.tsv", rows)
        sums += hashlib.md5((hub / "one.tsv").read_bytes()).hexdigest()
    monkeypatch.setitem(lmbff.CHECKSUMS, "SST-2", hashlib.md5(sums.encode()).hexdigest())
    assert load("sst2", source="lm-bff") == expected
    assert class_counts(load("sst2", shots=[3, 9], source="lm-bff")[13].dev) == [3, 9]


@pytest.mark.parametrize("seed", range(10))
def test_draws_have_the_asked_counts_and_share_no_text(seed):
    pool, test = tiny.rows(400, seed, classes=3, longest=3), tiny.rows(60, seed + 99, classes=3, longest=3)
    assert len(set(pool.texts)) < len(pool)
    shouted = Rows(tuple(text.upper() for text in test.texts), test.labels)
    split = draw.k_shot({"pool": pool, "test": shouted}, "abc", [3, 9, 5], seed)
    assert class_counts(split.train) == class_counts(split.dev) == [3, 9, 5]
    assert_no_text_is_in_two(split)


def test_too_few_rows_gives_the_counts():
    with pytest.raises(InputError, match="'b' needs 12 and has 10"):
        draw.k_shot({"pool": tiny.rows(20), "test": Rows((), ())}, "ab", [5, 6], 13)


def test_a_text_with_two_labels_is_dropped_from_an_unsplit_corpus():
    pool = tiny.rows(140, longest=30) + Rows(("Disputed", "disputed", "twice", "twice"), (0, 1, 1, 1))
    split = draw.raft({"pool": pool}, "ab", [2, 2], 1)
    counts = Counter(text.lower() for rows in parts(split) for text in rows.texts)
    assert (counts["disputed"], counts["twice"], counts.total()) == (0, 1, 141)


def test_the_demo_is_balanced_and_repeats_nothing():
    for split in load("demo", shots=25).values():
        assert [class_counts(rows) for rows in parts(split)] == [[25] * 4, [25] * 4, [50] * 4]
        assert_no_text_is_in_two(split)


def test_lm_bffs_own_layout_has_the_test_file_in_each_seeds_folder(tmp_path):
    written = {part: tiny.rows(6, seed) for seed, part in enumerate(["train", "dev", "test"])}
    for part, rows in written.items():
        write_tsv(tmp_path / f"k-shot/SST-2/16-13/{part}.tsv", rows)
    write_tsv(tmp_path / "original/SST-2/train.tsv", tiny.rows(99, seed=9))
    splits = load("sst2", tmp_path, seeds=[13, 14])
    assert {part: getattr(splits[13], part) for part in written} == written
    assert (len(splits[14].train), splits[14].test) == (32, written["test"])


def read(tmp_path, task, content):
    (tmp_path / "rows").write_bytes(content)
    return TASKS[task].files.format.read(tmp_path / "rows")


@pytest.mark.parametrize(
    ("task", "content"),
    [
        ("sst2", '\ufeffsentence\tlabel\r\n"so, so\t0\r\n\r\nNA\t1\r\n'),
        ("mr", '\ufeff0,"""so, so"\r\n1,NA\r\n,\r\n'),
    ],
)
def test_files_as_windows_saves_them(tmp_path, task, content):
    assert read(tmp_path, task, content.encode()) == Rows(('"so, so', "NA"), (0, 1))


def test_an_nli_rows_label_is_its_last_field(tmp_path):
    content = b"sentence1\tsentence2\tlabel1\tgold_label\nA\tB\tneutral\tneutral\tneutral\tcontradiction\n"
    assert read(tmp_path, "snli", content) == Rows((("A", "B"),), (2,))


@pytest.mark.parametrize(
    ("task", "content", "message"),
    [
        ("sst2", b"dull\t0\n", "should start with a header"),
        ("mr", b"0,fine\n2,odd\n", "line 2: the label '2'"),
        ("mr", b"0,one,two\n", "line 1: expected 2 fields"),
        ("mr", b'0,"open\n1,fine\n', "line 2: unexpected end"),
        ("mr", b"0,caf\xe9\n", "not UTF-8"),
        ("mr", b"", "no rows"),
    ],
)
def test_broken_files(tmp_path, task, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, task, content)


@pytest.mark.parametrize(
    ("name", "test_counts"),
    {
        "sst2": [428, 444],
        "mr": [1000, 1000],
        "cr": [1000, 1000],
        "subj": [1000, 1000],
        "trec": [138, 94, 9, 65, 81, 113],
        "mnli": [701, 638, 661],
        "snli": [672, 670, 658],
        "qnli": [1006, 994],
        "mrpc": [129, 279],
        "qqp": [1295, 705],
    }.items(),
)
def test_the_published_splits_load_and_other_draws_repeat_no_text(real_data, name, test_counts):
    for split in load(name, real_data).values():
        assert [class_counts(rows) for rows in parts(split)] == [[16] * len(test_counts)] * 2 + [test_counts]
    shots = [8] + [24] * (len(test_counts) - 1)
    for split in [*load(name, real_data, shots).values(), *load(name, real_data, seeds=[1, 2]).values()]:
        assert class_counts(split.train) == class_counts(split.dev) in (shots, [16] * len(shots))
        assert_no_text_is_in_two(split)


@pytest.mark.parametrize(("name", "line"), [("trec", "repeat 3 of"), ("cr", "repeat 1 of"), ("mr", None)])
def test_the_plan_says_how_many_test_texts_the_published_splits_repeat(real_data, name, line):
    plan = invoke("run", "--space", "dart", "--task", name, "--data-dir", real_data, "--dry-run").stdout
    assert line in plan if line else "repeat" not in plan


@pytest.mark.parametrize("name", ["overruling", "tc", "ade"])
def test_raft_draws(real_data, name):
    balanced = load(name, real_data)
    for shots in ([25, 25], [45, 5], [300, 100]):
        for seed, split in load(name, real_data, shots).items():
            assert (class_counts(split.train), class_counts(split.dev)) == (shots, [50, 50])
            assert split.dev == balanced[seed].dev
            assert_no_text_is_in_two(split)


def test_sib200_uses_each_sentence_in_one_language(real_data):
    corpus = TASKS["sib200"].files(real_data)
    place = {text: (language, i) for language, rows in corpus.items() for i, text in enumerate(rows.texts)}
    for split in load("sib200", real_data).values():
        assert [len(rows) for rows in parts(split)] == [100, 100, 385]
        assert len({place[text][1] for rows in parts(split) for text in rows.texts}) == 585
        for rows in parts(split):
            assert 0.35 < sum(place[text][0] == "uig_Arab" for text in rows.texts) / len(rows) < 0.65


def test_goemotions_has_every_label_in_train_and_dev(real_data):
    for split in load("goemotions", real_data).values():
        assert min(membership(rows.labels, 28).sum(0).min() for rows in parts(split)) >= 4
        assert sum(len(labels) > 1 for labels in split.test.labels) == 837
        assert_no_text_is_in_two(split)

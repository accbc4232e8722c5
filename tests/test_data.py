import json
from collections import Counter

import datasets
import pytest
import tiny
from workspace import write_tsv

from sweep.data.draw import comparable, draw
from sweep.data.files import read_demo, read_rows
from sweep.data.splits import SEEDS, load_splits
from sweep.data.tasks import TASKS
from trainables.errors import InputError
from trainables.rows import Rows

# For each task: the test split, and the label columns of one Hub row per label, in the task's label order.
HUB_ROWS = {
    "sst2": ("validation", [{"label": 0, "label_text": "negative"}, {"label": 1, "label_text": "positive"}]),
    "cr": ("test", [{"label": 0, "label_text": "negative"}, {"label": 1, "label_text": "positive"}]),
    "subj": ("test", [{"label": 1, "label_text": "subjective"}, {"label": 0, "label_text": "objective"}]),
    "trec": (
        "test",
        [
            {"label": 7, "label_coarse": number, "label_coarse_original": name}
            for number, name in [(0, "DESC"), (1, "ENTY"), (2, "ABBR"), (3, "HUM"), (5, "LOC"), (4, "NUM")]
        ],
    ),
    "mr": ("test", [{"label": 0}, {"label": 1}]),
}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Writes a data set where `datasets` looks before it asks the Hub: in a folder of the same name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)

    def write(name, test_split, labels):
        folder = tmp_path / TASKS[name].hub.dataset
        folder.mkdir(parents=True)
        for split in ("train", test_split):
            rows = [
                {"text": f"{split} {i} of {n}", **label} for n, label in enumerate(labels) for i in range(5)
            ]
            if name == "mr":
                table = datasets.Dataset.from_list(rows).cast_column(
                    "label", datasets.ClassLabel(names=["neg", "pos"])
                )
                table.to_parquet(folder / f"{split}.parquet")
            else:
                (folder / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))

    return write


@pytest.mark.parametrize("name", HUB_ROWS)
def test_hub_labels_are_mapped_by_name(hub, name):
    hub(name, *HUB_ROWS[name])
    split = load_splits(TASKS[name], None, [2] * len(TASKS[name].labels), [13])[13]
    for rows, source in ((split.train, "train"), (split.dev, "train"), (split.test, HUB_ROWS[name][0])):
        assert [(text.split()[0], int(text[-1])) for text in rows.texts] == [(source, n) for n in rows.labels]
        assert set(rows.labels) == set(range(len(TASKS[name].labels)))


@pytest.mark.parametrize(
    ("labels", "message"),
    [([{"label": 0}], "no column 'label_text'"), ([{"label_text": "meh"}], "label 'meh'")],
)
def test_a_hub_schema_that_has_changed(hub, labels, message):
    hub("cr", "test", labels)
    with pytest.raises(InputError, match=message):
        load_splits(TASKS["cr"], None, [2, 2], [13])


def test_a_hub_that_cannot_be_reached(hub):
    with pytest.raises(InputError, match="Cannot load the data set SetFit/CR"):
        load_splits(TASKS["cr"], None, [2, 2], [13])


@pytest.mark.parametrize("seed", range(10))
def test_draws_have_the_asked_counts_and_share_no_text(seed):
    pool, test = tiny.rows(400, seed, classes=3, longest=3), tiny.rows(60, seed + 99, classes=3, longest=3)
    assert len(set(pool.texts)) < len(pool)
    train, dev = draw(pool, "abc", [3, 9, 5], seed, [text.upper() for text in test.texts])
    assert Counter(train.labels) == Counter(dev.labels) == {0: 3, 1: 9, 2: 5}
    assert len({*train.texts, *dev.texts} - set(test.texts)) == 34


def test_too_few_rows_gives_the_counts():
    with pytest.raises(InputError, match="'b' needs 12 and has 10"):
        draw(tiny.rows(20), "ab", [5, 6], 13, [])


def test_the_demo_is_balanced_and_repeats_nothing():
    pool, test = read_demo(TASKS["demo"])
    assert Counter(pool.labels) == Counter(test.labels) == dict.fromkeys(range(4), 50)
    assert len(set(map(comparable, pool.texts + test.texts))) == 400


def test_lm_bffs_own_layout_has_the_test_file_in_each_seeds_folder(tmp_path):
    parts = {part: tiny.rows(6, seed) for seed, part in enumerate(["train", "dev", "test"])}
    for part, rows in parts.items():
        write_tsv(tmp_path / f"k-shot/SST-2/16-13/{part}.tsv", rows)
    write_tsv(tmp_path / "original/SST-2/train.tsv", tiny.rows(99, seed=9))
    splits = load_splits(TASKS["sst2"], tmp_path, [16, 16], [13, 14])
    assert vars(splits[13]) == parts
    assert (len(splits[14].train), splits[14].test) == (32, parts["test"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", '\ufeffsentence\tlabel\r\n"so, so\t0\r\n\r\nNA\t1\r\n'),
        ("a.csv", '\ufeff0,"""so, so"\r\n1,NA\r\n,\r\n'),
    ],
)
def test_files_as_windows_saves_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_rows(tmp_path / name, TASKS["sst2"]) == Rows(('"so, so', "NA"), (0, 1))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", b"dull\t0\n", "should start with"),
        ("a.csv", b"0,fine\n2,odd\n", "line 2: the label '2'"),
        ("a.csv", b"0,one,two\n", "line 1: expected"),
        ("a.csv", b'0,"open\n1,fine\n', "line 2: unexpected end"),
        ("a.csv", b"0,caf\xe9\n", "not UTF-8"),
        ("a.csv", b"", "no rows"),
    ],
)
def test_broken_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_rows(tmp_path / name, TASKS["sst2"])


@pytest.mark.parametrize(
    ("name", "test_counts"),
    [
        ("sst2", [428, 444]),
        ("mr", [1000, 1000]),
        ("cr", [1000, 1000]),
        ("subj", [1000, 1000]),
        ("trec", [138, 94, 9, 65, 81, 113]),
    ],
)
def test_the_published_splits_load(real_data, name, test_counts):
    classes = range(len(test_counts))
    splits = load_splits(TASKS[name], real_data, [16 for _ in classes], SEEDS)
    assert len({split.train for split in splits.values()}) == 5
    for split in splits.values():
        assert Counter(split.train.labels) == Counter(split.dev.labels) == dict.fromkeys(classes, 16)
        assert Counter(split.test.labels) == dict(enumerate(test_counts))

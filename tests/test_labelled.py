"""Labels, dropped rows and the parts of a user's own data."""

import random
import subprocess
import sys

import datasets
import pandas as pd
import pytest

from sweep.data.draw import comparable
from sweep.data.labelled import Reading, read_labelled
from sweep.tables import table
from trainables.errors import InputError
from trainables.rows import Rows

SAVERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, sep="\t"),
    "json": lambda frame, path: frame.to_json(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


@pytest.fixture
def read(tmp_path):
    def read_contents(train, dev=None, test=None, **reading):
        sources = {}
        for part, content in {"train": train, "dev": dev, "test": test}.items():
            if content is not None:
                sources[part] = tmp_path / f"{part}.csv"
                sources[part].write_text(content, encoding="utf-8")
        return read_labelled(sources, Reading(**reading))

    return read_contents


def with_labels(*labels, start=0):
    return "text,label\n" + "".join(f'this is row {i},"{label}"\n' for i, label in enumerate(labels, start))


def train_of(source, **reading):
    labelled = read_labelled({"train": source}, Reading(**reading))
    return labelled.labels, labelled.parts["train"].rows


@pytest.mark.parametrize("suffix", SAVERS)
@pytest.mark.parametrize(
    ("values", "names"),
    [
        (["no", "yes", "NA"], ("NA", "no", "yes")),
        ([10, 2, -1], ("-1", "2", "10")),
        ([1.0, 0.5, 0.25], ("0.25", "0.5", "1")),
    ],
)
def test_every_format_gives_back_its_rows(tmp_path, suffix, values, names):
    rng = random.Random(suffix)
    pieces = ["so", "NA", "café", "好", "😀", ",", ";", '"', "'", "\n", "\t", " ", "_x000D", "\\"]
    texts = ["NA", "007", *(f"row {i} {''.join(rng.choices(pieces, k=6))}." for i in range(28))]
    frame = pd.DataFrame({"label": [*values * 10, None], "text": [*texts, "unlabelled"]})
    SAVERS[suffix](frame, path := tmp_path / f"rows.{suffix}")
    numbers = tuple(names.index(str(value).removesuffix(".0")) for value in values * 10)
    assert train_of(path) == train_of(frame) == (names, Rows(tuple(texts), numbers))


@pytest.mark.parametrize(
    ("written", "names", "labels"),
    [
        (
            ["Good", " good ", "good", "GOOD.", "very  bad", "very bad"],
            ("good", "very bad"),
            (0, 0, 0, 0, 1, 1),
        ),
        (["1", "1.0", "10", "2", "NA"], ("1", "2", "10"), (0, 0, 2, 1)),
        (["tier 10", "tier 9", "#N/A"], ("tier 9", "tier 10"), (1, 0)),
        (["TRUE", "true", "False"], ("False", "true"), (1, 1, 0)),
        (["a", "b", "B; a"], ("a", "b"), ((0,), (1,), (0, 1))),
        (["['a', 'b']", "['b' 'c']", "[]", "['a']"], ("a", "b", "c"), ((0, 1), (1, 2), (0,))),
        (["['a']", "['b']"], ("a", "b"), (0, 1)),
    ],
)
def test_spellings_of_labels(read, written, names, labels):
    labelled = read(with_labels(*written))
    assert (labelled.labels, labelled.parts["train"].rows.labels) == (names, labels)
    assert read(with_labels(*reversed(written))).labels == names


def test_labels_that_may_be_several(read):
    content = with_labels("other", "bills, refunds", "other")
    with pytest.raises(InputError, match="line 3: 'bills, refunds' may be one label or several"):
        read(content)
    assert read(content, label_separator="none").labels == ("bills, refunds", "other")
    assert read(content, label_separator=",").parts["train"].rows.labels == ((1,), (0, 2), (1,))
    with pytest.raises(InputError, match="'1,5' may be one label or several"):
        read(with_labels("1", "5", "1,5"))


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_lists_of_labels(tmp_path, suffix):
    frame = pd.DataFrame({"text": ["one", "two", "three"], "labels": [["b", "a"], [], ["b"]]})
    SAVERS[suffix](frame, path := tmp_path / f"rows.{suffix}")
    assert train_of(path) == train_of(frame) == (("a", "b"), Rows(("one", "three"), ((0, 1), (1,))))


def test_a_column_for_each_label(read):
    content = "text,sad,angry\none,1,0\ntwo,1.0,TRUE\nthree,0,0\nfour,,x\n"
    with pytest.raises(InputError, match="once for each"):
        read(content + "five,1,0\nsix,0,0\n")
    labelled = read(content, label_columns=("sad", "3"))
    assert (labelled.labels, labelled.label_columns) == (("angry", "sad"), ("sad", "angry"))
    assert labelled.parts["train"].rows.labels == ((1,), (0, 1), (), (0,))
    assert read(content + "five,,\n", label_columns=("2", "3")).parts["train"].dropped == {"no label": [6]}
    with pytest.raises(InputError, match="line 6: 'sad' holds '2'"):
        read(content + "five,2,0\n", label_columns=("sad", "angry"))


def test_pairs(read):
    labelled = read("a,b,y\none,two,p\nthree,,p\none,four,q\n", text_columns=("a", "b"))
    assert labelled.parts["train"].rows == Rows((("one", "two"), ("one", "four")), (0, 1))
    assert labelled.parts["train"].dropped == {"no text": [3]}


TRAIN = """text,label
kept,a
KEPT ,A
disputed,a
disputed,b
,a
unlabelled,
,
in dev,a
in  test,b
text,label
also kept,b
"""
DEV = "Label,Text\na,In Dev\na,in dev\nb,in test\n"


def test_no_text_is_in_two_parts(read):
    parts = read(TRAIN, DEV, "text,label\nin test,a\nin test,b\n").parts
    assert {name: part.rows for name, part in parts.items()} == {
        "train": Rows(("kept", "also kept"), (0, 1)),
        "dev": Rows(("In Dev",), (0,)),
        "test": Rows(("in test", "in test"), (0, 1)),
    }
    assert parts["train"].dropped == {
        "repeated text": [3],
        "conflicting labels": [4, 5],
        "no text": [6],
        "no label": [7],
        "also in dev": [9],
        "also in test": [10],
        "repeats the header": [11],
    }
    assert (parts["dev"].dropped, parts["test"].dropped) == ({"repeated text": [3], "also in test": [4]}, {})


def test_test_labels_change_nothing_else(read):
    results = [
        read(TRAIN, DEV, f"text,label\nin test,{first}\nmore,{rest}\nyet more,{rest}\n")
        for first, rest in [("a", "a"), ("B", "B"), ("", "A")]
    ]
    assert len({(r.labels, r.parts["train"].rows, r.parts["dev"].rows) for r in results}) == 1


def test_random_overlaps_lose_no_row_unreported(read):
    rng = random.Random(0)
    for _ in range(20):
        contents = [
            f"text,label\n{part} one,a\n{part} two,b\n"
            + "".join(
                f"{rng.choice(['row', 'ROW '])} {rng.randrange(20)},{rng.choice('ab ')}\n" for _ in range(15)
            )
            for part in range(3)
        ]
        parts = read(*contents).parts.values()
        train, dev, test = ([*map(comparable, part.rows.texts)] for part in parts)
        assert len({*train, *dev, *test}) == len(train) + len(dev) + len(set(test))
        assert [len(part.rows) + sum(map(len, part.dropped.values())) for part in parts] == [17] * 3


def test_later_parts_follow_the_columns_of_train(read):
    headerless = "a,this is one\nb,this is two\na,this is three\n"
    assert read(headerless, "b,this is four\n").parts["dev"].rows == Rows(("this is four",), (1,))
    assert read(headerless, test="text,label\nfour,b\n").parts["test"].rows == Rows(("four",), (1,))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ([with_labels("a", "A")], "every usable row is labelled 'a'"),
        ([with_labels(*range(50))], "nearly every row has a label of its own"),
        ([with_labels(*[*range(201)] * 2)], "201 classes, and the limit is 200"),
        ([with_labels("", "")], r"no usable rows \(no label: 2\)"),
        (["text\none\ntwo\n"], "found no column of labels"),
        ([with_labels("a", "b"), with_labels("a", "c", start=2)], "dev.csv, line 3: no training row has"),
        ([with_labels("a", "b"), None, with_labels("c", start=2)], "test.csv, line 2: no training row has"),
        ([with_labels("a", "b"), with_labels("['a', 'b']", start=2)], "line 2: this row has several labels"),
        ([with_labels("a", "b")] * 2, r"no usable rows \(also in dev: 2\)"),
        ([with_labels("[0, 1, 0]", "[1, 0, 0]")], "line 2: 'label' holds a list of 0s and 1s"),
        (['{"text": "a", "label": [0, 1, 0]}'], "line 1: 'label' holds a list of 0s and 1s"),
        (['{"text": "a", "label": {"b": 1}}'], "line 1: 'label' holds an object"),
        (['{"text": ["a"], "label": 1}'], "line 1: 'text' holds a list"),
    ],
)
def test_rows_that_cannot_be_used(read, contents, message):
    with pytest.raises(InputError, match=message):
        read(*contents)


def test_sources_that_are_no_table(tmp_path):
    for source, message in [(tmp_path, "folder"), (tmp_path / "no.csv", "not exist"), ([], "not a list")]:
        with pytest.raises(InputError, match=message):
            train_of(source)


def test_the_unpacked_size_of_parquet(tmp_path, monkeypatch):
    frame = pd.DataFrame({"text": ["a" * 50_000, "b"], "label": [0, 1]})
    frame.to_parquet(tmp_path / "rows.parquet", compression="zstd")
    monkeypatch.setattr(table, "MAX_BYTES", 20_000)
    with pytest.raises(InputError, match="unpacked"):
        train_of(tmp_path / "rows.parquet")


def test_a_hub_data_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # `datasets` looks for a folder of that name before it would ask the Hub
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (folder := tmp_path / "owner/reviews").mkdir(parents=True)
    for split in ("train", "test"):
        rows = datasets.Dataset.from_dict({"text": [f"{split} {i}" for i in range(3)], "label": [0, 1, -1]})
        rows.cast_column("label", datasets.ClassLabel(names=["pos", "neg"])).to_parquet(
            folder / f"{split}.parquet"
        )
    labelled = read_labelled(dict.fromkeys(["train", "test"], "hub:owner/reviews"), Reading())
    test = labelled.parts["test"]
    assert (labelled.labels, test.rows) == (("neg", "pos"), Rows(("test 0", "test 1"), (1, 0)))
    assert (test.origin, test.dropped) == ("hub:owner/reviews", {"no label": [3]})
    assert train_of("hub:owner/reviews:default@test") == (labelled.labels, test.rows)
    assert train_of(folder / "test.parquet") == (labelled.labels, test.rows)
    with pytest.raises(InputError, match=r'Cannot load the data set.*"extra"'):
        train_of("hub:owner/reviews@extra")
    with pytest.raises(InputError, match="OWNER/NAME"):
        train_of("hub:")


def test_a_csv_file_needs_no_heavy_library(tmp_path, pytestconfig):
    (tmp_path / "rows.csv").write_text(with_labels("a", "b"))
    script = (
        "import sys; from sweep.data.labelled import *; read_labelled({'train': sys.argv[1]}, Reading());"
        "print(*{'pandas', 'datasets', 'openpyxl', 'pyarrow', 'torch'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, tmp_path / "rows.csv"]
    assert subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True).split() == []


@pytest.mark.parametrize(
    ("name", "classes", "rows"),
    [
        ("k-shot/trec/16-13/train.csv", 6, 96),
        ("k-shot/MRPC/16-13/train.tsv", 2, 32),
        ("topics/sib200/zho_Hans/train.tsv", 7, 701),
    ],
)
def test_published_files(real_data, name, classes, rows):
    labels, found = train_of(real_data / name)
    assert (len(labels), len(found)) == (classes, rows)


def exported(header, row, count=30):
    teams = ["billing", "delivery", "technical"]
    return (
        header
        + "\n"
        + "".join(row.format(i=i, team=teams[i % 3], tag="ui" * (i < 9)) + "\n" for i in range(count))
    )


@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        ("What can we help you with?,Which team should handle this?", "it broke {i} times,{team}", (0, 1)),
        (
            "Timestamp,Tell us what went wrong,The team that should handle it",
            "1/2/2024 9:{i},it broke {i} times,{team}",
            (1, 2),
        ),
        ("Ticket,Summary,Team", "{i},broken thing{i},{team}", (1, 2)),
    ],
)
def test_exports_of_forms_and_trackers(read, header, row, columns):
    labelled = read(exported(header, row))
    assert labelled.text_columns + labelled.label_columns == tuple(header.split(",")[i] for i in columns)
    assert len(labelled.parts["train"].rows) == 30


def test_a_mostly_blank_column_of_tags_is_not_taken_for_the_labels(read):
    with pytest.raises(InputError, match="which column holds the labels"):
        read(exported("Summary,Issue Type,Labels", "it broke {i} times,{team},{tag}"))


def test_a_made_up_column_name_does_not_match_an_index(read):
    labelled = read("it was fine,1\nit was dull,0\nso it goes,1\n", test=",text,label\n0,it was new,1\n")
    assert labelled.parts["test"].rows == Rows(("it was new",), (1,))

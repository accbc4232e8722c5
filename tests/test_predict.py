"""`sweep.predict`: the input comes back whole, with the model's columns."""

import csv
import io
import json
import random
import subprocess
import sys
import tracemalloc
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
from typer.testing import CliRunner

from sweep import command
from sweep.labelling import Predicted, predict_file
from sweep.predict import predict
from sweep.tables import write_workbook
from sweep.tables.opening import open_table
from sweep.tables.table import Hints
from trainables.errors import InputError
from trainables.model import Model

SUFFIXES = ["csv", "tsv", "jsonl", "parquet", "xlsx"]


class Lengths:
    """A model whose answer shows which text it was given."""

    def __init__(self, text_columns=("text",), prediction="long"):
        self.text_columns, self.prediction = text_columns, prediction
        self.multilabel = isinstance(prediction, list)

    def columns(self, texts):
        return {
            "prediction": [text and self.prediction for text in texts],
            "probability_long": [text and len("".join(text)) / 64 for text in texts],
        }


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "model"
    tiny.export(folder, text_columns=("Message",))
    return folder


def invoke(*arguments):
    return CliRunner().invoke(command.app_of(predict), list(map(str, arguments)), catch_exceptions=False)


def json_lines(rows):
    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "in.jsonl"


def read_back(path):
    table = open_table(path, Hints())
    return [dict(zip(table.columns, cells, strict=True)) for _, cells in table.records()]


def test_the_command_gives_the_models_answers(exported, tmp_path):
    texts = [*tiny.rows(3).texts, "", "café"]
    frame = pd.DataFrame({"text": "not this column", "message": texts})
    frame.to_csv("in.csv", sep=";", index=False, encoding="cp1252")
    result = invoke("--model", exported, "--input", "in.csv")
    expected = frame.assign(**Model.load(exported).columns(texts)).replace("", float("nan"))
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(result.stdout)), expected)
    assert "5 rows, texts in message" in result.stderr
    assert "1 had no text" in result.stderr
    assert invoke("--model", exported, "--input", "in.csv", "--output", "out.csv").stdout == ""
    assert (tmp_path / "out.csv").read_bytes() == b"\xef\xbb\xbf" + result.stdout_bytes


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_random_rows_come_back_in_order(suffix, capsys):
    rng = random.Random(suffix)
    pieces = ["so", "é", "😀", ",", ";", '"', "'", "\n", "\r", "\t", " ", "\x07", "_x0041_", "<r>", "&", "\\"]
    texts = [f"w{''.join(rng.choices(pieces, k=rng.randrange(8)))}." for _ in range(1100)]
    rows = [{"id": f"{i:05}", "text": text} for i, text in enumerate([*texts, "<r>x</r>"])]
    assert predict_file(Lengths(), json_lines(rows), f"out.{suffix}") == Predicted(1101, 0)
    found = read_back(f"out.{suffix}")
    assert [{"id": row["id"], "text": row["text"]} for row in found] == rows
    assert [float(row["probability_long"]) * 64 for row in found[:-1]] == [
        len(text.replace("\r\n", "\n")) for text in texts
    ]
    assert "1,000/1,101 rows" in capsys.readouterr().err


FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\t=A1", "{=A1}", "https://example.org"]


@pytest.mark.parametrize(("suffix", "separator"), [("csv", ","), ("tsv", "\t")])
def test_delimited_cells_are_never_formulas(tmp_path, suffix, separator):
    rows = [{"text": text, "=name": -1.5} for text in [*FORMULAS, "-3", "+1e5"]]
    predict_file(Lengths(prediction="-ish"), json_lines(rows), f"out.{suffix}")
    with (tmp_path / f"out.{suffix}").open(encoding="utf-8-sig", newline="") as stream:
        header, *found = csv.reader(stream, delimiter=separator)
    assert header[:2] == ["text", "'=name"]
    assert [row[0] for row in found] == [*(f"'{text}" for text in FORMULAS[:6]), *FORMULAS[6:], "-3", "+1e5"]
    assert found[0][1:3] == ["-1.5", "'-ish"]


def test_workbook_cells_are_never_formulas():
    predict_file(Lengths(prediction="=A1"), json_lines({"text": t, "=name": t} for t in FORMULAS), "out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [cell.value for cell in sheet["B"]] == ["=name", *FORMULAS]
    assert {cell.data_type for column in "ABC" for cell in sheet[column]} == {"s"}


def test_types_are_kept():
    table = pa.table(
        {
            "text": pa.array(["one", None]).dictionary_encode(),
            "small": pa.array([1, None], pa.int8()),
            "long": [2**60, 0],
            "price": [Decimal("1.50"), None],
            "day": [date(2026, 3, 1), None],
            "moment": [datetime(2026, 3, 1, tzinfo=UTC), None],
            "flag": [True, False],
            "tags": [["a", "b"], []],
        }
    )
    pq.write_table(table, "in.parquet")
    for suffix in ("parquet", "xlsx", "jsonl"):
        assert predict_file(Lengths(prediction=["x", "y"]), "in.parquet", f"out.{suffix}") == Predicted(2, 1)
    found = pq.read_table("out.parquet")
    assert found.select(table.column_names).schema == table.schema
    assert found.select(table.column_names).to_pylist() == table.to_pylist()
    assert found["prediction"].to_pylist() == [["x", "y"], None]
    moment = "2026-03-01T00:00:00+00:00"
    in_xlsx = ["one", 1, str(2**60), 1.5, datetime(2026, 3, 1), moment, True, "a, b", "x, y", 3 / 64]
    assert list(read_back("out.xlsx")[0].values()) == in_xlsx
    in_json = ["one", 1, 2**60, "1.50", "2026-03-01", moment, True, ["a", "b"], ["x", "y"], 3 / 64]
    assert list(read_back("out.jsonl")[0].values()) == in_json


def test_parquet_types_fit_the_last_row_too():
    early = {"text": "a", "number": 1, "mixed": 1, "late": None, "bare": {}}
    last = {"text": "b", "number": 1.5, "mixed": "x", "late": True, "bare": {}}
    predict_file(Lengths(), json_lines([*[early] * 1000, last]), "out.parquet")
    found = pq.read_table("out.parquet").select(list(last)).to_pylist()
    assert [found[0], found[-1]] == [early | {"mixed": "1", "bare": "{}"}, last | {"bare": "{}"}]


def test_no_input_column_is_lost():
    row = {"text": "a", "prediction": "old", "input_prediction": "older"}
    predict_file(Lengths(), json_lines([row]), "out.jsonl")
    assert list(read_back("out.jsonl")[0].items())[1:4] == [
        ("input_prediction (2)", "old"),
        ("input_prediction", "older"),
        ("prediction", "long"),
    ]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_header_without_rows(tmp_path, suffix):
    (tmp_path / "in.csv").write_text("id,text\n")
    assert predict_file(Lengths(), "in.csv", f"out.{suffix}") == Predicted(0, 0)
    assert (tmp_path / f"out.{suffix}").exists()


def test_pairs_by_name_or_by_option():
    model, frame = Lengths(("left", "right")), pd.DataFrame({"Right": ["a", "b"], "Left": ["cc", None]})
    predict_file(model, frame, "out.jsonl")
    assert [row["probability_long"] for row in read_back("out.jsonl")] == [3 / 64, None]
    frame.columns = ["x", "y"]
    for asked in ((), "x"):
        with pytest.raises(InputError, match="--text-column twice"):
            predict_file(model, frame, "out.jsonl", text_column=asked)
    assert predict_file(model, frame, "out.jsonl", text_column=["y", "1"]) == Predicted(2, 1)


@pytest.mark.parametrize(
    ("source", "output", "message"),
    [
        ("in.csv", "out.pdf", "end its name in .csv"),
        ("in.csv", "missing/out.csv", "there is no folder"),
        ("in.csv", "folder.csv", "it is a folder"),
        ("in.csv", "in.csv", "is the input"),
        ("in.csv", "link.csv", "is the input"),
        ("missing.csv", "out.csv", "does not exist"),
        ("in.csv", "out.csv", "holds no exported model"),
    ],
)
def test_paths_are_checked_before_the_model(tmp_path, source, output, message):
    (tmp_path / "in.csv").write_text("text\nfine\n")
    (tmp_path / "link.csv").symlink_to("in.csv")
    (tmp_path / "folder.csv").mkdir()
    result = invoke("--model", "no-model", "--input", source, "--output", output)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder.csv", "in.csv", "link.csv"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failure_leaves_the_earlier_output(tmp_path, suffix):
    (output := tmp_path / f"out.{suffix}").write_text("earlier")
    with pytest.raises(InputError, match="line 1001"):
        predict_file(Lengths(), json_lines([*[{"text": "a"}] * 1000, {"text": ["b"]}]), output)
    assert output.read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} == {"in.jsonl", output.name}


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["a", "😀" * 16_384], "line 2: a cell has 32,768 characters"),
        (["a", "b", "c"], "3 rows, and xlsx holds 2"),
        (["cut \ud83d"], "line 1: a cell has half a character"),
    ],
    ids=["long", "many", "cut"],
)
def test_what_a_workbook_cannot_hold(monkeypatch, texts, message):
    monkeypatch.setattr(write_workbook, "MAX_ROWS", 2)
    source = json_lines({"text": text} for text in texts)
    with pytest.raises(InputError, match=message):
        predict_file(Lengths(), source, "out.xlsx")
    predict_file(Lengths(), source, "out.jsonl")
    assert [row["text"] for row in read_back("out.jsonl")] == texts


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_memory_does_not_grow_with_the_input(suffix):
    peaks = []
    for rows in (2500, 10_000):
        frame = pd.DataFrame({"text": ["word " * 60] * rows, "id": "x"})
        frame.to_csv("in.csv") if suffix == "csv" else frame.to_json("in.json", orient="records")
        tracemalloc.start()
        predict_file(Lengths(), f"in.{suffix}", "out.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_help_is_light(pytestconfig):
    arguments = [sys.executable, "-X", "importtime", "-m", "sweep.predict", "--help"]
    result = subprocess.run(arguments, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=True)
    assert "--text-column" in result.stdout
    assert not {"torch", "numpy"} & set(result.stderr.split())

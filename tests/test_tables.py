"""Files as people save them give the cells that were meant, or a message with the line."""

import csv
import io
import json
import random
from datetime import datetime

import openpyxl
import pytest

from sweep.tables import objects, table
from sweep.tables.columns import label_columns, text_columns
from sweep.tables.opening import open_table
from sweep.tables.table import Hints
from trainables.errors import InputError

HEADER = ["text", "label"]
ROWS = [
    ["The café was great, really", "good"],
    ["NA", "bad"],
    ['She said "no"; twice', "bad"],
    ["two\nlines of it", "good"],
    ["it's 'fine' by me", "good"],
]
LABELLED = Hints(labelled=True)


def written(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return stream.getvalue()


CLEAN = written([HEADER, *ROWS])


@pytest.fixture
def opened(tmp_path):
    def open_content(content, name="rows.csv", hints=LABELLED):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_table(tmp_path / name, hints)

    return open_content


def cells(found):
    return [list(row) for _, row in found.records()]


def workbook(**sheets):
    book, stream = openpyxl.Workbook(write_only=True), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": written([HEADER, *ROWS], delimiter=";"),
    "tabs": written([HEADER, *ROWS], delimiter="\t"),
    "bars": written([HEADER, *ROWS], delimiter="|"),
    "all quoted": written([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "single quotes": written([HEADER, *ROWS], quoting=csv.QUOTE_ALL, quotechar="'"),
    "backslashes": written([HEADER, *ROWS], quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "spaced": written([HEADER, *ROWS], quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "declared": "sep=^\n" + written([HEADER, *ROWS], delimiter="^"),
    "crlf": written([HEADER, *ROWS], lineterminator="\r\n"),
    "cr": written([HEADER, *ROWS], lineterminator="\r", quoting=csv.QUOTE_ALL),
    "title": "Reviews, March 2026\n\n" + CLEAN,
    "title with quotes": '"Best" reviews\n' + CLEAN,
    "padded title": "Feedback,\n,\n" + CLEAN,
    "details above": "Description,All of it\nBy,Ann\n" + CLEAN,
    "blank lines": "\n" + CLEAN.replace("NA,", "  \n\nNA,") + ",\n\n",
    "rows end in a separator": written([HEADER, *([*row, ""] for row in ROWS)]),
    "header ends in a separator": written([[*HEADER, ""], *ROWS]),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32", "cp1252")},
    "xlsx": workbook(Cover=[["Our reviews"]], Rows=[["Reviews"], [], HEADER, *ROWS, []]),
}


@pytest.mark.parametrize("hints", [LABELLED, Hints()], ids=["labelled", "to predict"])
@pytest.mark.parametrize("variant", SAVED_AS)
def test_variants_of_a_table(opened, variant, hints):
    found = opened(SAVED_AS[variant], hints=hints)
    assert (list(found.columns), cells(found), found.length) == (HEADER, ROWS, len(ROWS))


def test_how_it_was_read_and_where_rows_start(opened):
    found = opened(("Reviews;\n;\n" + SAVED_AS["semicolons"]).encode("cp1252"))
    assert found.how == "CSV with ';', cp1252, header on line 3"
    assert [line for line, _ in found.records()] == [4, 5, 6, 7, 9]


@pytest.mark.parametrize("before", [10, 5000])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize("text", ["naïve", "It\u2019s “fine”", "£5 \u2013 3 €", "mañana", "très à la crème"])
def test_a_few_accents_early_or_late(opened, text, encoding, before):
    content = "text,label\n" + "plain words only,a\n" * before + f"{text},b\n"
    assert cells(opened(content.encode(encoding)))[-1] == [text, "b"]


@pytest.mark.parametrize("shift", range(3))
def test_a_long_file_of_wide_characters(opened, shift):
    found = opened("text,label\n" + "a" * shift + "这个产品非常好用我很喜欢,好\n" * 2000)
    assert cells(found)[-1] == ["这个产品非常好用我很喜欢", "好"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Przesyłka dotarła uszkodzona i spóźniona", "cp1250"),
        ("Zásilka dorazila poškozená a příliš pozdě", "cp1250"),
        ("Посылка пришла с опозданием", "cp1251"),  # noqa: RUF001
        ("Geçen ayın faturası değişti", "cp1254"),  # noqa: RUF001
        ("这个产品非常好用我很喜欢", "gb18030"),
        ("荷物が壊れて届きました", "cp932"),
    ],
)
def test_other_windows_encodings(opened, text, encoding):
    content = ("text,label\n" + f"{text},a\n" * 5).encode(encoding)
    assert cells(opened(content))[0] == [text, "a"]


def test_a_named_encoding_overrules(opened):
    content = "text,label\nПривет,a\n".encode("koi8-r")  # noqa: RUF001
    assert cells(opened(content, hints=Hints(encoding="koi8-r"))) == [["Привет", "a"]]


def test_a_wrong_encoding(opened):
    with pytest.raises(InputError, match="--encoding utf-16-le"):
        opened("text,label\nplain,a\n".encode("utf-16-le"))
    with pytest.raises(InputError, match="line 2: not utf-8"):
        opened(SAVED_AS["cp1252"], hints=Hints(encoding="utf-8"))
    with pytest.raises(InputError, match="Unknown encoding 'klingon'"):
        opened(CLEAN, hints=Hints(encoding="klingon"))


@pytest.mark.parametrize(
    "texts", [['"Wow" he said', "plain"], ['"opens', "between", 'closes"'], ["plain"] * 1500 + ['"late']]
)
def test_stray_quotes_in_unquoted_tsv(opened, texts):
    found = opened("text\tlabel\n" + "".join(f"{text}\tx\n" for text in texts), "rows.tsv")
    assert cells(found) == [[text, "x"] for text in texts]


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        ("1,a fine day out\n0,a poor day out\n1,more of it\n", ("column 1", "column 2"), 3),
        ("how so,question\nso it is,answer\nwhy not,question\n", ("column 1", "column 2"), 3),
        ("it is so,answer\nthat is so,answer\nhow so,question\n", ("column 1", "column 2"), 3),
        ("Title\nfine, really;a\npoor, sadly;b\nokay, then;a\n", ("column 1", "column 2"), 3),
        ("Mail,Art\nsehr gut,a\nschlecht,b\ngeht so,a\n", ("Mail", "Art"), 3),
        ("text,via,kind\nhi,tweet,complaint\nho,tweet,complaint\n", ("text", "via", "kind"), 2),
        ('label,text\n1,"It costs\n1,000 now"\n0,"Rooms\n0, 1 and 2"\n', ("label", "text"), 2),
        ("By,Ann\nOn,Monday\n\nMail,Art\ngut,a\nschlecht,b\nso,a\n", ("Mail", "Art"), 3),
        ("0,1\nfine,0\npoor,1\n", ("0", "1"), 2),
        (",text,text\n0,a,b\n", ("column 1", "text", "text (2)"), 1),
    ],
)
def test_headers_with_other_names_or_none(opened, content, columns, rows):
    found = opened(content)
    assert (found.columns, found.length) == (columns, rows)


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.txt", 'one,two\n\n"three", four\n', ["one,two", "", '"three", four']),
        ("a.txt", "Hi, Ann\n" * 6, ["Hi, Ann"] * 6),
        ("a.csv", "text\n" + "Hi, Ann\n" * 6, ["Hi, Ann"] * 6),
        (
            "a.csv",
            "well, yes\nno\nso, so, so\n1,000 times\n",
            ["well, yes", "no", "so, so, so", "1,000 times"],
        ),
        ("a.csv", 'text\n"well, yes"\n"two\nlines"\n', ["well, yes", "two\nlines"]),
        ("a.txt", "Question, how?\nso\n", ["Question, how?", "so"]),
        ("a.txt", "good\nfeedback\nbad\n", ["good", "feedback", "bad"]),
        ("a.txt", "id\ttext\n1\tfrom Excel\n", ["from Excel"]),
        ("a.json", '["one", null, "two"]', ["one", None, "two"]),
    ],
)
def test_one_text_a_line(opened, name, content, texts):
    found = opened(content, name, Hints())
    assert [row[-1] for row in cells(found)] == texts


OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
COLUMNS = {name: [row[name] for row in OBJECTS] for name in HEADER}


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(OBJECTS, indent=2),
        json.dumps(OBJECTS, ensure_ascii=False).encode("utf-16"),
        "\ufeff" + "\r\n\r\n".join(map(json.dumps, OBJECTS)),
        json.dumps({"version": 2, "data": OBJECTS}),
        json.dumps(COLUMNS),
        json.dumps({name: dict(enumerate(column)) for name, column in COLUMNS.items()}),
        json.dumps(dict(enumerate(OBJECTS))),
        json.dumps({"columns": HEADER, "data": ROWS}),
    ],
    ids=["array", "utf-16", "lines", "wrapped", "columns", "numbered columns", "numbered rows", "split"],
)
def test_shapes_of_json(opened, content, monkeypatch):
    monkeypatch.setattr(objects, "_BLOCK", 7)
    found = opened(content, "rows.json")
    assert (list(found.columns), cells(found)) == (HEADER, ROWS)


def test_a_key_or_a_cell_that_comes_late_is_kept(opened):
    found = opened('{"text": "a"}\n' * 1200 + '{"text": "b", "note": 1}\n', "rows.jsonl")
    assert (found.columns, list(found.records())[-1]) == (("text", "note"), (1201, ["b", 1]))
    when = datetime(2026, 3, 1)
    found = opened(workbook(Rows=[["text"], *[["a"]] * 1200, ["b", when]]), "rows.xlsx", Hints())
    assert (cells(found)[0], cells(found)[-1]) == (["a", None], ["b", when])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'text,label\nfine,a\n"opens,b\nmore,a\n', "line 3: a quote mark"),
        ("a.csv", 'text,label\nfine,a\n"opens,a\nmore,b\nsize 5",b\n', "line 3: a quote mark"),
        ("a.csv", 'label,text\na,fine\na,"opens\na,size 5"\n', "line 3: a quote mark"),
        ("a.csv", "text,label\nfine,a\nwell, no,b\n", "line 3: expected 2 fields, found 3"),
        ("a.csv", "text,label\nfine,a\nhalf a\ntext,b\n", "line 3: expected 2 fields, found 1"),
        ("a.csv", "text,label,note\nfine,a,\nwell, no,b,\npoor,b,\n", "line 3: expected 3 fields, found 4"),
        ("a.tsv", 'text\tlabel\n"Wow" indeed\ta\nfine\ta\nx\ty\tz\n', "line 4: expected 2 fields"),
        ("a.csv", "What did you make of it?,Mood\n" + "so so,a\nfine,b\n" * 6, "line 1: cannot tell whether"),
        ("a.csv", '"opens,a\nmore,b\n', "line 1: a quote mark"),
        ("a.csv", "", "is empty"),
        ("a.csv", "\n \n", "is empty"),
        ("a.csv", "text,label\n", "has no rows"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": b}\n', "line 3: not valid JSON"),
        ("a.json", '[{"text": "a"}\n{"text": "b"}]', "line 2: not valid JSON"),
        ("a.json", '[{"text": "a"},\n', "not valid JSON"),
        ("a.json", '[["a", 1]]', "item 1: each row should be an object"),
        ("a.json", json.dumps({"train": OBJECTS, "test": OBJECTS}), "several lists of rows: train, test"),
        ("a.json", '{"text": ["a", "b"], "label": [1]}', "text has 2, label has 1"),
        ("a.xlsx", "text,label\n", "as a workbook"),
        ("a.parquet", "text,label\n", "as Parquet"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1", "old Office file"),
    ],
)
def test_broken_or_ambiguous_files(opened, name, content, message):
    with pytest.raises(InputError, match=message):
        opened(content, name)


def test_lines_that_may_be_a_table(opened):
    with pytest.raises(InputError, match="a table or one text a line"):
        opened("Hello there, Ann\n" * 6, hints=Hints())


def test_several_plausible_sheets(opened):
    content = workbook(March=[HEADER, *ROWS], April=[HEADER, *ROWS[:2]])
    with pytest.raises(InputError, match="--sheet with 'March' or 'April'"):
        opened(content, "a.xlsx")
    with pytest.raises(InputError, match="no sheet 'May'"):
        opened(content, "a.xlsx", Hints(sheet="May"))
    assert [cells(opened(content, "a.xlsx", Hints(sheet=name))) for name in ("april", "2")] == [ROWS[:2]] * 2


@pytest.mark.parametrize(
    ("limit", "value", "content", "message"),
    [
        ("MAX_BYTES", 50, CLEAN, "MB, and the limit"),
        ("MAX_BYTES", 10_000, SAVED_AS["xlsx"], "MB unpacked"),
        ("MAX_ROWS", 4, CLEAN, "more than 4 rows"),
        ("MAX_ROWS", 4, SAVED_AS["xlsx"], "more than 4 rows"),
        ("MAX_ROWS", 4, json.dumps(OBJECTS), "more than 4 rows"),
    ],
    ids=["size", "unpacked size", "csv rows", "xlsx rows", "json rows"],
)
def test_limits_bind_only_labelled_rows(opened, monkeypatch, limit, value, content, message):
    monkeypatch.setattr(table, limit, value)
    with pytest.raises(InputError, match=message):
        opened(content)
    assert cells(opened(content, hints=Hints())) == ROWS


@pytest.mark.parametrize(
    ("header", "texts", "label"),
    [
        ("id, Text ,other,LABEL", ("Text",), "LABEL"),
        ("id,subject,body,topic", ("body",), "topic"),
        ("id,hypothesis,premise,verdict", ("premise", "hypothesis"), "verdict"),
    ],
)
def test_columns_by_name(opened, header, texts, label):
    found = opened(header + "".join(f"\n{i},what of number {i},it is number {i},{i % 2}" for i in range(8)))
    assert (text_columns(found, ()), label_columns(found, (), texts)) == (texts, (label,))


def test_ambiguous_columns_are_listed(opened):
    found = opened(
        "a,b,c,d" + "".join(f"\nwhat of number {i},it is number {i},{i % 2},{i % 3}" for i in range(8))
    )
    with pytest.raises(InputError, match=r"(?s)--text-column.*1\. a: what of number 0.*4\. d: 0"):
        text_columns(found, ())
    with pytest.raises(InputError, match="--label-column"):
        label_columns(found, (), ("a",))
    with pytest.raises(InputError, match="no column is '5'"):
        text_columns(found, ("5",))
    with pytest.raises(InputError, match="both texts and labels"):
        label_columns(found, ("1",), ("a",))
    assert text_columns(found, ("2", "A")) == ("b", "a")


PIECES = ["word", "other", "é", "NA", "1", " ", " ", ",", ";", "\t", "|", '"', "'", "\n", "\r\n", "\\", "="]


@pytest.mark.parametrize("seed", range(4))
def test_what_the_csv_module_writes_is_read_back(opened, seed):
    rng = random.Random(seed)
    for _ in range(40):
        rows = [
            ["w" + "".join(rng.choices(PIECES, k=rng.randrange(9))), rng.choice(["yes", "no"]), f"row{i}"]
            for i in range(rng.randint(1, 12))
        ]
        order = rng.sample(range(3), 3)
        header, *rows = ([row[i] for i in order] for row in [[*HEADER, "id"], *rows])
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        content = written(
            [header, *rows], delimiter=rng.choice(",;\t|"), quoting=quoting, lineterminator="\r\n"
        )
        assert cells(opened(content.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))) == rows, content

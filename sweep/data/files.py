"""Rows from the tasks' own files, each in the format in which it was published."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sweep.data.labels import label_of, numbered
from trainables.errors import InputError
from trainables.rows import NO_ROWS, Label, Rows, Text

Corpus = dict[str, Rows]  # by part: a pool and perhaps test rows, or one part for each language


@dataclass(frozen=True)
class Format:
    """Columns go by name in a file with a header, and otherwise by position."""

    texts: tuple[str, ...] | tuple[int, ...]
    label: str | int
    names: tuple[str, ...]  # as the file writes them, in the task's label order
    delimiter: str = ","
    quoted: bool = True
    fields: int = 2  # in a row of a file without a header
    ragged: bool = False  # some rows have further fields before the label, which comes last
    multilabel: bool = False

    def read(self, path: Path) -> Rows:
        records = read_records(path, self.delimiter, self.quoted)
        columns: list[str] | list[int] = list(range(self.fields))
        if isinstance(self.label, str):
            columns = [name.strip() for name in next(records, (0, []))[1]]
        wanted = [*self.texts, self.label]
        if not set(wanted) <= set(columns):
            raise InputError(f"{path} should start with a header that has {', '.join(map(str, wanted))}.")
        *text_at, label_at = (columns.index(column) for column in wanted)  # type: ignore[arg-type]

        texts: list[Text] = []
        labels: list[Label] = []
        for line, fields in records:
            where = f"{path}, line {line}"
            if len(fields) < len(columns) or (len(fields) > len(columns) and not self.ragged):
                raise InputError(f"{where}: expected {len(columns)} fields, found {len(fields)}.")
            written = fields[-1 if self.ragged else label_at].strip()
            labels.append(label_of(written.split(",") if self.multilabel else written, self.names, where))
            texts.append(
                fields[text_at[0]] if len(text_at) == 1 else (fields[text_at[0]], fields[text_at[1]])
            )
        if not texts:
            raise InputError(f"{path} has no rows.")
        return Rows(tuple(texts), tuple(labels))


def read_records(path: Path, delimiter: str, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    """The fields of each row that is not blank, with its line number."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
            reader = csv.reader(stream, delimiter=delimiter, quoting=quoting, strict=True)  # type: ignore[arg-type]
            yield from ((reader.line_num, fields) for fields in reader if "".join(fields).strip())
    except FileNotFoundError as error:
        raise InputError(f"Missing data: {path} does not exist. Check --data-dir.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8. Save it as UTF-8.") from error
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_demo(labels: tuple[str, ...]) -> Corpus:
    """The first 50 rows of each class are the pool, and the other 50 the test rows."""
    rows = Format(("text",), "label", labels).read(Path(__file__).with_name("demo.csv"))
    by_class = ([i for i, label in enumerate(rows.labels) if label == c] for c in range(len(labels)))
    pool = {i for indices in by_class for i in indices[:50]}
    return {"pool": rows.take(sorted(pool)), "test": rows.take(i for i in range(len(rows)) if i not in pool)}


def read_overruling(data_dir: Path) -> Corpus:
    return {
        "pool": Format(("sentence1",), "label", numbered(2)).read(data_dir / "raft/overruling/overruling.csv")
    }


def read_complaints(data_dir: Path) -> Corpus:
    # The fourth column, the domain, gives some labels away.
    path = data_dir / "raft/twitter_complaints/complaints-data.csv"
    return {"pool": Format((1,), 2, numbered(2), fields=4).read(path)}


def read_ade(data_dir: Path) -> Corpus:
    """One file for each class: lines of `id NEG sentence`, and lines of `id|sentence|effect|...`."""
    texts: list[Text] = []
    labels: list[Label] = []
    for label, (name, delimiter) in enumerate([("ADE-NEG.txt", " "), ("DRUG-AE.rel", "|")]):
        path = data_dir / "raft/ade_corpus_v2" / name
        for line, fields in read_records(path, delimiter, quoted=False):
            sentence = delimiter.join(fields[1:-6] if label else fields[2:])
            if not sentence:
                raise InputError(f"{path}, line {line}: found no sentence.")
            texts.append(sentence)
            labels.append(label)
    return {"pool": Rows(tuple(texts), tuple(labels))}


def read_sib200(data_dir: Path, names: tuple[str, ...]) -> Corpus:
    table, corpus = Format(("text",), "category", names, delimiter="\t"), {}
    for language in ("zho_Hans", "uig_Arab"):
        folder = data_dir / "topics/sib200" / language
        train, dev, test = (table.read(folder / f"{part}.tsv") for part in ("train", "dev", "test"))
        corpus[language] = train + dev + test
    return corpus


def read_wcm(folder: Path) -> Corpus:
    """Every file below `folder` whose path names Chinese or Uyghur, such as `zh/train.txt` or `ug.tsv`."""
    table, corpus = Format((0,), 1, numbered(10), delimiter="\t", quoted=False), {}
    files = sorted(path for path in folder.rglob("*") if path.suffix in (".txt", ".tsv"))
    for language, code in (("chinese", "zh"), ("uyghur", "ug")):
        own = [
            p
            for p in files
            if {language, code} & set(re.findall("[a-z]+", str(p.relative_to(folder)).lower()))
        ]
        if not own:
            raise InputError(f"Missing data: {folder} has no {language.title()} file, such as {code}.txt.")
        corpus[language] = sum(map(table.read, own), NO_ROWS)
    return corpus


def read_goemotions(data_dir: Path) -> Corpus:
    table = Format((0,), 1, numbered(28), delimiter="\t", fields=3, multilabel=True)
    folder = data_dir / "multilabel/goemotions"
    return {"pool": table.read(folder / "train.tsv"), "test": table.read(folder / "test.tsv")}

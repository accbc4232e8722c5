"""Rows from LM-BFF's files and from the packaged demo."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

from sweep.data.tasks import Task
from trainables.errors import InputError
from trainables.rows import Rows

_DEMO_POOL_PER_CLASS = 50


def read_rows(path: Path, task: Task) -> Rows:
    """A TSV has a header, no quoting and the label last; a CSV has no header and the label first."""
    numbers = [str(label) for label in range(len(task.labels))]
    if path.suffix == ".tsv":
        return _read(path, numbers, header=["sentence", "label"], delimiter="\t", quoting=csv.QUOTE_NONE)
    return _read(path, numbers, header=None)


def read_demo(task: Task) -> tuple[Rows, Rows]:
    """The pool and the test rows."""
    rows = _read(Path(__file__).with_name("demo.csv"), task.labels, header=["label", "text"])
    by_class = [[i for i, label in enumerate(rows.labels) if label == c] for c in range(len(task.labels))]
    pool = {i for indices in by_class for i in indices[:_DEMO_POOL_PER_CLASS]}
    return rows.take(sorted(pool)), rows.take(i for i in range(len(rows)) if i not in pool)


def _read(path: Path, names: Sequence[str], header: list[str] | None, **dialect: object) -> Rows:
    records = _records(path, **dialect)
    if header and next(records, (0, []))[1] != header:
        raise InputError(f"{path} should start with the column names {' and '.join(header)}.")
    label_at = header.index("label") if header else 0
    texts, labels = [], []
    for line, fields in records:
        if len(fields) != 2:
            raise InputError(f"{path}, line {line}: expected a text and a label, found {len(fields)} fields.")
        label = fields[label_at].strip()
        if label not in names:
            raise InputError(f"{path}, line {line}: the label '{label}' is not one of {', '.join(names)}.")
        texts.append(fields[1 - label_at])
        labels.append(names.index(label))
    if not texts:
        raise InputError(f"{path} has no rows.")
    return Rows(tuple(texts), tuple(labels))


def _records(path: Path, **dialect: object) -> Iterator[tuple[int, list[str]]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            reader = csv.reader(stream, strict=True, **dialect)  # type: ignore[arg-type]
            yield from ((reader.line_num, fields) for fields in reader if "".join(fields).strip())
    except FileNotFoundError as error:
        raise InputError(f"Missing data: {path} does not exist. Check --data-dir.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8. Save it as UTF-8.") from error
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error

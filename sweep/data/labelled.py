"""A user's own labelled rows, with no text in two parts."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import BaseModel

from sweep.data.classes import Classes
from sweep.data.draw import comparable
from sweep.data.label_cells import LabelStyle, Names, label_key, label_reader
from sweep.tables.cells import all_blank
from sweep.tables.columns import Columns, label_columns, present, text_columns, text_reader
from sweep.tables.opening import Source, open_table
from sweep.tables.table import Hints, Table
from trainables.errors import InputError
from trainables.rows import Rows, Text

__all__ = ["Labelled", "Part", "Reading", "Source", "read_labelled"]

_HUB_SPLITS = {"train": "train", "dev": "validation", "test": "test"}


class Reading(BaseModel, frozen=True):
    """The user's options. What they leave open is inferred."""

    text_columns: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()
    label_separator: str | None = None  # "none" says that a cell is one label
    encoding: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Part:
    rows: Rows  # in the file's order
    origin: str  # the absolute path, the hub: name, or "a DataFrame"
    how: str  # such as "CSV with ';', cp1252, header on line 3"
    dropped: dict[str, list[int]]  # line numbers, by reason
    unit: str = "line"  # what those numbers count: "line", "row" or "item"


@dataclass(frozen=True)
class Labelled:
    labels: tuple[str, ...]  # in natural order, each in its commonest spelling
    text_columns: tuple[str, ...]
    label_columns: tuple[str, ...]
    parts: dict[str, Part]  # "train", and "dev" and "test" if given


class _Row(NamedTuple):
    number: int
    text: Text
    identity: tuple[str, ...]
    names: Names


@dataclass
class _Draft:
    """A part, while its rows are sifted."""

    table: Table
    texts: Columns
    labels: Columns
    rows: list[_Row] = field(default_factory=list)
    identities: set[tuple[str, ...]] = field(default_factory=set)  # of all its texts, labelled or not
    dropped: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))

    def read(self, style: LabelStyle) -> None:
        text_of, names_of = text_reader(self.table, self.texts), label_reader(self.table, self.labels, style)
        header = list(self.table.columns)
        for record in self.table.records():
            number, cells = record
            if all_blank(cells):
                continue
            if cells == header:  # where files were joined
                self.dropped["repeats the header"].append(number)
            elif (text := text_of(record)) is None:
                self.dropped["no text"].append(number)
            else:
                self.identities.add(identity := comparable(text))
                if (names := names_of(record)) is not None:
                    self.rows.append(_Row(number, text, identity, names))
                else:
                    self.dropped["no label"].append(number)

    def sift(self, later: Mapping[str, "_Draft"]) -> None:
        """Drops repeated texts, and those that a later part holds."""
        labellings = defaultdict(set)
        for row in self.rows:
            labellings[row.identity].add(frozenset(map(label_key, row.names)))
        kept: dict[tuple[str, ...], _Row] = {}
        for row in self.rows:
            if holders := [name for name, draft in later.items() if row.identity in draft.identities]:
                self.dropped[f"also in {holders[-1]}"].append(row.number)
            elif len(labellings[row.identity]) > 1:
                self.dropped["conflicting labels"].append(row.number)
            elif kept.setdefault(row.identity, row) is not row:
                self.dropped["repeated text"].append(row.number)
        self.rows = list(kept.values())

    def require_rows(self) -> None:
        if not self.rows:
            reasons = ", ".join(f"{reason}: {len(numbers)}" for reason, numbers in self.dropped.items())
            raise InputError(
                f"{self.table.origin} has no usable rows ({reasons or 'all are blank'}). Texts come from "
                f"{', '.join(self.texts)} and labels from {', '.join(self.labels)}. Each row needs both, and "
                "a text that no other file has."
            )

    def finish(self, classes: Classes) -> Part:
        labels = tuple(classes.label(row.names, self.table, row.number) for row in self.rows)
        rows = Rows(tuple(row.text for row in self.rows), labels)
        return Part(rows, self.table.origin, self.table.how, dict(self.dropped), self.table.unit)


def read_labelled(sources: Mapping[str, Source], reading: Reading) -> Labelled:
    """Columns, classes and their spelling are decided by the training rows alone."""
    if "train" not in sources or not set(sources) <= set(_HUB_SPLITS):
        raise InputError(f"Give train rows, and perhaps dev and test rows, not: {', '.join(sources)}.")
    train = _open(sources["train"], "train", reading, None)
    style = LabelStyle.of(train.table, train.labels, reading.label_separator)
    later = {name: _open(sources[name], name, reading, train) for name in ("dev", "test") if name in sources}
    drafts = {"train": train, **later}
    for draft in drafts.values():
        draft.read(style)
    spellings = [name for row in train.rows for name in row.names]
    train.sift(later)
    if "dev" in later:
        later["dev"].sift({"test": later["test"]} if "test" in later else {})
    for draft in drafts.values():
        draft.require_rows()
    where = f"{train.table.origin}, column {', '.join(map(repr, train.labels))}"
    classes = Classes.of([row.names for row in train.rows], spellings, where)
    parts = {name: draft.finish(classes) for name, draft in drafts.items()}
    return Labelled(classes.names, train.texts, train.labels, parts)


def _open(source: Source, part: str, reading: Reading, train: _Draft | None) -> _Draft:
    names = reading.text_columns + reading.label_columns + (train.texts + train.labels if train else ())
    hints = Hints(
        names,
        headerless=train is not None and not train.table.has_header,
        encoding=reading.encoding,
        sheet=reading.sheet,
        split=_HUB_SPLITS[part],
        labelled=True,
    )
    table = open_table(source, hints)
    if train and not table.has_header and table.columns == train.table.columns:
        return _Draft(table, train.texts, train.labels)
    # A name from the training rows comes first, since a number may point elsewhere in this table.
    texts = present(table, train.texts) if train else ()
    texts = texts or text_columns(table, reading.text_columns, train.texts if train else ())
    labels = present(table, train.labels) if train else ()
    return _Draft(table, texts, labels or label_columns(table, reading.label_columns, texts))

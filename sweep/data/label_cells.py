"""The names of a row's labels, from however its cells write them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sweep.data.hub import UNLABELLED
from sweep.tables.cells import folded, is_nested, is_number
from sweep.tables.columns import Columns
from sweep.tables.table import Record, Table
from trainables.cleaning import text_of
from trainables.errors import InputError

Names = tuple[str, ...]

_SEPARATORS = "|;,"
_ITEM = r"""'([^']*)'|"([^"]*)"|(-?[\d.]+)"""
_WRITTEN_LIST = re.compile(rf"\[\s*(?:(?>{_ITEM})[,\s]*)*\]")  # as Python, numpy and JSON print one
_FAILED_FORMULAS = {"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!"}
_MISSING_NUMBERS = {"na", "n/a", "nan", "null", "none"}
_TICKS = dict.fromkeys(("1", "true", "yes", "y", "x"), True) | dict.fromkeys(
    ("0", "false", "no", "n", ""), False
)


@lru_cache(maxsize=4096)
def label_key(name: str) -> str:
    """Labels with the same key are one label."""
    return folded(name).removesuffix(".") or name


def _name(cell: Any) -> str:
    name = " ".join(text_of(cell).split())
    whole = re.fullmatch(r"([+-]?\d+)\.0*", name)
    return whole[1] if whole else name


@dataclass(frozen=True)
class LabelStyle:
    """How the training rows write labels, which then holds for dev and test rows too."""

    separator: str | None = None
    verbatim: bool = False  # a cell is one label, even if it looks like a list
    numeric: bool = False  # so NA is a missing number, and not a class

    @classmethod
    def of(cls, table: Table, columns: Columns, separator: str | None) -> "LabelStyle":
        if len(columns) > 1:
            return cls()
        if separator == "":
            raise InputError("--label-separator takes the mark between labels, such as ';', or none.")
        position = table.columns.index(columns[0])
        written: dict[str, int] = {}  # each string, and where it first stands
        for number, cells in table.records():
            if isinstance(cell := cells[position], str):
                written.setdefault(cell, number)
        written = {_name(cell): number for cell, number in reversed(written.items())}
        words = {folded(name) for name in written if name and not is_number(name)}
        numeric = words <= _MISSING_NUMBERS and sum(map(is_number, written)) > 1
        if separator is None:
            return cls(_evident_separator(table, written), numeric=numeric)
        verbatim = separator.lower() == "none"
        return cls(None if verbatim else separator, verbatim, numeric)

    def names(self, cell: Any) -> Names:
        if isinstance(cell, list | tuple):
            pieces = cell
        elif not isinstance(cell, str) or self.verbatim:
            pieces = [cell]
        elif _WRITTEN_LIST.fullmatch(cell.strip()):
            pieces = ["".join(groups) for groups in re.findall(_ITEM, cell)]
        else:
            pieces = [*cell.split(self.separator)] if self.separator else [cell]
        names = (name for name in map(_name, pieces) if name and name not in _FAILED_FORMULAS)
        return tuple(name for name in names if not (self.numeric and name.lower() in _MISSING_NUMBERS))


def _evident_separator(table: Table, written: dict[str, int]) -> str | None:
    """A mark separates labels if each piece that it gives also turns up in some other cell."""
    written = {name: number for name, number in written.items() if not _WRITTEN_LIST.fullmatch(name)}
    marks = [mark for mark in _SEPARATORS if any(mark in name for name in written)]
    if not marks:
        return None
    mark = marks[0]
    pieces = {name: frozenset(label_key(_name(p)) for p in name.split(mark)) - {""} for name in written}
    uses = Counter(piece for combination in set(pieces.values()) for piece in combination)
    joined = [name for name in written if mark in name]
    doubtful = [name for name in joined if any(uses[piece] == 1 for piece in pieces[name])]
    if len(marks) > 1 or all(re.fullmatch(r"-?\d+,[05]0?", name) for name in joined):  # decimal commas
        doubtful = joined
    if not doubtful:
        return mark
    example = min(doubtful, key=written.__getitem__)
    raise InputError(
        f"{table.at(written[example])}: '{example[:80]}' may be one label or several. Pass --label-separator "
        f"'{mark}' for several, --label-separator none for one, or --label-column if this is no label."
    )


def label_reader(table: Table, columns: Columns, style: LabelStyle) -> Callable[[Record], Names | None]:
    """A function that gives a record's labels, or None if it is unlabelled. Written zeros say "neither"."""
    positions = [table.columns.index(column) for column in columns]
    classes = None
    if table.schema is not None:
        from sweep.tables.typed import class_names

        classes = class_names(table, columns[0])
    names_in_string = lru_cache(maxsize=4096)(style.names)

    def ticked(record: Record) -> Names | None:
        number, cells = record
        ticks = {table.columns[at]: folded(_name(cells[at])) for at in positions}
        for column, tick in ticks.items():
            if tick not in _TICKS:
                raise InputError(
                    f"{table.at(number)}: '{column}' holds '{tick[:80]}', but with several --label-column "
                    "each is a label and holds 0 or 1. Mend the cell, or name a single column of labels."
                )
        return (
            tuple(column for column, tick in ticks.items() if _TICKS[tick]) if any(ticks.values()) else None
        )

    def named(record: Record) -> Names | None:
        number, cell = record[0], record[1][positions[0]]
        names = names_in_string(cell) if isinstance(cell, str) else style.names(items_of(number, cell))
        if len(set(names)) < len(names) and set(names) <= {"0", "1"}:
            raise InputError(
                f"{table.at(number)}: '{columns[0]}' holds a list of 0s and 1s. List the row's labels "
                "instead, or give each label a column and pass --label-column once for each."
            )
        return names or None

    def items_of(number: int, cell: Any) -> Sequence[Any]:
        items = cell if isinstance(cell, list | tuple) else [cell]
        if any(map(is_nested, items)):
            raise InputError(
                f"{table.at(number)}: '{columns[0]}' holds an object or nested lists. Pass --label-column "
                "with a column in which each cell is a label or a list of labels."
            )
        if classes:
            return [classes[i] if 0 <= i < len(classes) else i for i in items if i not in (None, UNLABELLED)]
        return items

    return ticked if len(columns) > 1 else named

"""Where the table starts in a sheet or a delimited file, and whether its first row names the columns."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from sweep.tables.cells import all_blank, folded, is_number
from sweep.tables.names import distinct, key, known_names
from sweep.tables.table import Hints, Record
from trainables.cleaning import text_of
from trainables.errors import InputError

_MOST_TITLE_ROWS = 30


@dataclass(frozen=True)
class Start:
    number: int  # of the header, or else of the first row
    header: Sequence[Any] | None

    def columns(self, width: int) -> tuple[str, ...]:
        return distinct([*(self.header or ()), *[None] * width][:width])

    def body(self, records: Iterable[Record]) -> Iterator[Record]:
        """The rows below the header, down to the last that is not blank."""
        first = self.number + (self.header is not None)
        blanks: list[Record] = []
        for record in records:
            if record[0] < first:
                continue
            if all_blank(record[1]):
                blanks.append(record)
            else:
                yield from blanks
                blanks.clear()
                yield record

    def describe(self, unit: str) -> list[str]:
        if self.header is None:
            return ["no header"] + [f"rows from {unit} {self.number}"] * (self.number > 1)
        return [f"header on {unit} {self.number}"] * (self.number > 1)


def find_start(head: list[Record], hints: Hints, origin: str, unit: str) -> Start:
    head = [record for record in head if not all_blank(record[1])]
    if not head:
        raise InputError(f"{origin} is empty.")
    named = named_header(head, hints)
    if named:
        return Start(*named)
    rows = [_texts(cells) for _, cells in head]
    if all(_filled(row) == 1 for row in rows):  # any text could be mistaken for a lone column's name
        return Start(head[0][0], None)
    usual = Counter(_filled(row) for row in rows if _filled(row) > 1).most_common(1)[0][0]
    # A title is in one cell; a header may leave the name of an index column out.
    first = next(i for i, row in enumerate(rows) if _filled(row) >= max(2, usual - 1))
    first = _header_after_a_gap(head, rows, first) or first
    number, cells = head[first]
    verdict = not hints.headerless and _is_header(rows[first], rows[first + 1 :])
    if verdict is None:
        raise InputError(
            f"{origin}, {unit} {number}: cannot tell whether this is a header or a row. If it is a header, "
            "pass a name from it to --text-column. If not, add a header such as text,label above it."
        )
    if verdict:
        return Start(number, cells)
    return Start(next(n for n, above in head if len(above) > 1), None)


def named_header(head: list[Record], hints: Hints) -> Record | None:
    """The row near the top with the most names that are usual or were asked for."""
    known = known_names(hints.names)
    head = [record for record in head if not all_blank(record[1])]
    rows = [_texts(cells) for _, cells in head]
    # A word such as "question" that comes again in its column is a value.
    hits = [
        sum(key(cell) in known and not _recurs(row, column, rows) for column, cell in enumerate(row))
        for row in rows[:_MOST_TITLE_ROWS]
    ]
    for index in sorted(
        (i for i, count in enumerate(hits) if count), key=lambda i: (-hits[i], -_filled(rows[i]))
    ):
        row, following = rows[index], rows[min(index + 1, len(rows) - 1)]
        is_first = all(_filled(above) < _filled(row) for above in rows[:index])  # but for titles
        is_plain = all(key(cell) in known or _could_be_a_name(cell) for cell in row)
        is_title = _filled(row) == 1 < _filled(following) and bool(row[0])  # such as "Feedback"
        if hits[index] > 1 and (is_first or is_plain):
            return head[index]
        if is_first and not is_title and (index == 0 or is_plain):
            return head[index]
    return None


def _header_after_a_gap(head: list[Record], rows: list[list[str]], first: int) -> int | None:
    """Details of an export may fill as many cells as a row, but share no value with the rows."""
    for index in range(first, min(len(rows), _MOST_TITLE_ROWS)):
        if _has_a_repeat(rows[index], rows):
            last = index - 1
            follows_a_gap = last > first and head[last][0] > head[last - 1][0] + 1
            return last if follows_a_gap and all(map(_could_be_a_name, rows[last])) else None
    return None


def _is_header(row: list[str], below: list[list[str]]) -> bool | None:
    """Whether a row without any known name differs in kind from those below. None if that is open."""
    if row == [str(number) for number in range(len(row))]:  # as pandas names columns
        return True
    columns = [[cell for cell in column if cell] for column in zip_longest(*below, fillvalue="")]
    pairs = [(cell, column) for cell, column in zip(row, columns, strict=False) if cell and column]
    numeric = [_is_figures(cell) for cell, column in pairs if all(map(_is_figures, column))]
    if _has_a_repeat(row, below) or (numeric and all(numeric)):
        return False
    if numeric or all(map(_could_be_a_name, row)) or all(cell.endswith("?") for cell in row):  # or a form's
        return True
    repeating = (sum(count for count in Counter(column).values() if count > 2) for _, column in pairs)
    return None if any(count >= max(10, 0.8 * len(below)) for count in repeating) else False


def _is_figures(cell: str) -> bool:
    """A number, a date or a time."""
    return is_number(cell) or re.match(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ t]\d|$)", cell) is not None


def _has_a_repeat(row: list[str], rows: list[list[str]]) -> bool:
    return any(_recurs(row, column, rows) for column in range(len(row)))


def _recurs(row: list[str], column: int, rows: list[list[str]]) -> bool:
    """Whether a cell comes again in its column, other than in a copy of its row."""
    cell = row[column]
    return bool(cell) and any(other[column : column + 1] == [cell] and other != row for other in rows)


def _could_be_a_name(cell: str) -> bool:
    return len(cell) <= 40 and len(cell.split()) <= 3 and not re.search(r"[,!?\u3002]|\w{3}.* .*\.$", cell)


def _texts(cells: Sequence[Any]) -> list[str]:
    return [folded(text_of(cell)) for cell in cells]


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")

"""CSV, TSV and their kin, and files of one text a line."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from sweep.tables.cells import all_blank
from sweep.tables.decoding import decoded, encoding_of
from sweep.tables.dialect import (
    BadQuote,
    Dialect,
    declared_separator,
    find_dialect,
    is_one_quoted_column,
    usual_width,
)
from sweep.tables.header import Start, find_start
from sweep.tables.table import HEAD_ROWS, Hints, Record, Table
from trainables.errors import InputError


@dataclass(frozen=True)
class _File:
    path: Path
    encoding: str
    hints: Hints

    def lines(self) -> Iterator[str]:
        with decoded(self.path, self.encoding) as stream:
            first = stream.readline()
            yield from chain(["\n" if declared_separator([first]) else first], stream)

    def table(self, kind: list[str], start: Start, width: int, read: Callable[[], Iterator[Record]]) -> Table:
        length = sum(1 for _ in self.hints.counted(str(self.path), read()))
        how = ", ".join([*kind, self.encoding, *start.describe("line")])
        return Table(str(self.path), how, start.columns(width), read, length, has_header=bool(start.header))


def open_delimited(path: Path, hints: Hints, is_txt: bool) -> Table:
    file = _File(path, encoding_of(path, hints.encoding), hints)
    with decoded(path, file.encoding) as stream:
        lines = list(islice(stream, HEAD_ROWS))
    dialect = find_dialect(lines, hints, str(path), is_txt)
    if dialect is None:
        return _one_column(file, quoted=not is_txt and is_one_quoted_column(file.lines()))
    if dialect.separator != "\t" or _quotes_everything(lines):
        return _columns(file, dialect)
    try:
        return _columns(file, dialect, may_be_unquoted=True)
    except InputError as error:
        try:
            return _columns(file, replace(dialect, quote=None, escape=None))
        except InputError as unquoted_error:
            # Of the two readings, the one that came further is likelier to have found the real fault.
            raise max(error, unquoted_error, key=lambda fault: getattr(fault, "line", 0)) from None


def _quotes_everything(lines: list[str]) -> bool:
    rows = [line for line in lines if "\t" in line]
    return sum('"\t"' in line for line in rows) > len(rows) / 2


def _one_column(file: _File, quoted: bool) -> Table:
    def records() -> Iterator[Record]:
        if quoted:
            return ((line, cells or [""]) for line, cells in Dialect(",").split(file.lines()))
        return ((number, [line.rstrip("\r\n")]) for number, line in enumerate(file.lines(), 1))

    head = list(islice(records(), HEAD_ROWS))
    start = find_start(head, file.hints, str(file.path), "line")
    if start.header is None:
        start = Start(1, None)  # blank lines are kept, so that the output lines up with the input
    table = file.table(["one text a line"], start, 1, lambda: start.body(records()))
    return table if table.has_header else replace(table, columns=("text",))


class _Fault(InputError):
    def __init__(self, path: Path, line: int, message: str) -> None:
        super().__init__(f"{path}, line {line}: {message}")
        self.line = line


def _columns(file: _File, dialect: Dialect, may_be_unquoted: bool = False) -> Table:
    head = [r for r in islice(dialect.split(file.lines(), lenient=True), HEAD_ROWS) if not all_blank(r[1])]
    start = find_start(head, file.hints, str(file.path), "line")
    body = list(start.body(head))
    usual = usual_width(body)
    width = len(start.header) if start.header else usual
    # A separator may end every row but the header, or the header alone.
    surplus = [cells[min(width, usual) :] for _, cells in body if len(cells) == usual]
    if usual > 1 and all(map(all_blank, [*surplus, (start.header or ())[usual:]])):
        width, padded = min(width, usual), max(width, usual)
    else:
        padded = width
    seen = [{cells[i].strip() for _, cells in body if len(cells) > i} - {""} for i in range(width)]

    def records() -> Iterator[Record]:
        titles = start.number - 1 if start.header else 0  # which need not be valid CSV
        lines = chain(["\n"] * titles, islice(file.lines(), titles, None))
        try:
            for line, cells in start.body(r for r in dialect.split(lines) if _is_row(r[1], width)):
                if len(cells) != width and (len(cells) != padded or not all_blank(cells[width:])):
                    raise _ragged(file.path, line, len(cells), width, dialect)
                cells, joined = cells[:width], "".join(cells)
                if ("\n" in joined or "\r" in joined) and _swallows_rows(
                    cells, dialect, seen, may_be_unquoted
                ):
                    raise BadQuote(line)
                yield line, cells
        except BadQuote as error:
            raise _bad_quote(file.path, error.line, dialect) from None

    return file.table(dialect.describe(), start, width, records)


def _is_row(cells: Sequence[str], width: int) -> bool:
    return len(cells) == width or not all_blank(cells)


def _swallows_rows(cells: Sequence[str], dialect: Dialect, seen: list[set[str]], by_shape: bool) -> bool:
    """Two stray quote marks make one valid field of all between them.

    Such a field starts with the rest of one row and ends with the start of another. That shows in values
    `seen` in the other columns or, if `by_shape`, in the number of separators alone.
    """
    separator = re.escape(dialect.separator)
    if dialect.separator in ",;" and not dialect.spaced:
        separator += r"(?! |\d{3}\b)"  # not the punctuation of prose, or of 1,000
    for column, cell in enumerate(cells):
        lines = [re.split(separator, piece) for piece in cell.splitlines() if piece]
        after = len(cells) - 1 - column
        if len(lines) < 2 or len(lines[0]) <= after or len(lines[-1]) <= column:
            continue
        row = [*lines[-1][:column], "", *lines[0][len(lines[0]) - after :]]
        has_known_value = any(piece.strip() in values for piece, values in zip(row, seen, strict=True))
        has_row_shapes = list(map(len, lines)) == [after + 1, *[len(cells)] * (len(lines) - 2), column + 1]
        if has_known_value or (by_shape and has_row_shapes and all(lines[-1][:column])):
            return True
    return False


def _bad_quote(path: Path, line: int, dialect: Dialect) -> InputError:
    mark = dialect.quote or '"'
    return _Fault(
        path,
        line,
        f"a quote mark ({mark}) opens a field and is not closed at its end, so it swallows what follows. "
        f"Close or remove it. Inside a quoted field, write a quote mark twice ({mark * 2}).",
    )


def _ragged(path: Path, line: int, found: int, width: int, dialect: Dialect) -> InputError:
    separator = "a tab" if dialect.separator == "\t" else f"'{dialect.separator}'"
    fix = (
        f"Put a field that holds {separator} in double quotes."
        if found > width
        else "Add the missing fields or delete the line, and put a text of several lines in double quotes."
    )
    return _Fault(path, line, f"expected {width} fields, found {found}. {fix}")

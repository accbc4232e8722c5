"""Excel workbooks."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl
from openpyxl.utils.escape import unescape

from sweep.tables.cells import all_blank, folded
from sweep.tables.header import find_start, named_header
from sweep.tables.table import HEAD_ROWS, Hints, Record, Table
from trainables.cleaning import is_blank
from trainables.errors import InputError, first_line


def open_workbook(path: Path, hints: Hints) -> Table:
    with _faults_named(path), ZipFile(path) as archive:
        hints.check_bytes(str(path), sum(entry.file_size for entry in archive.infolist()), " unpacked")
    with _opened(path) as book:
        sheet = _chosen_sheet(book.worksheets, hints, path)
        title, origin = sheet.title, str(path)
        start = find_start(list(islice(_rows(sheet), HEAD_ROWS)), hints, origin, "row")
        held: list[Record] = []  # parsing is slow, so it is done once where the rows may stay in memory
        width, length = len(start.header or ()), 0
        for record in hints.counted(origin, start.body(_rows(sheet))):
            width, length = max(width, len(record[1])), length + 1
            if hints.labelled:
                held.append(record)

    def reread() -> Iterator[Record]:
        with _opened(path) as book:
            yield from start.body(_rows(book[title]))

    def records() -> Iterator[Record]:
        return ((number, [*cells, *[None] * (width - len(cells))]) for number, cells in held or reread())

    how = ", ".join([f"xlsx, sheet '{title}'", *start.describe("row")])
    return Table(origin, how, start.columns(width), records, length, "row", bool(start.header))


@contextmanager
def _faults_named(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # zip, XML and openpyxl's errors share no base class
        raise InputError(
            f"Cannot read {path} as a workbook ({first_line(error)}). Save it again as .xlsx or as CSV."
        ) from error


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with _faults_named(path), path.open("rb") as stream:  # given a path, openpyxl insists on its suffix
        with warnings.catch_warnings(action="ignore"):  # about styles and the like, which are not read
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            yield book


def _rows(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # some programs declare fewer rows than they write
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = [unescape(value) if isinstance(value, str) and "_x" in value else value for value in values]
        while cells and is_blank(cells[-1]):
            cells.pop()
        yield number, cells


def _chosen_sheet(sheets: list[Any], hints: Hints, path: Path) -> Any:
    if hints.sheet is not None:
        choices = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
        choices |= {folded(sheet.title): sheet for sheet in sheets}
        if folded(hints.sheet) not in choices:
            raise InputError(f"{path} has no sheet '{hints.sheet}'. Pass --sheet with {_titles(sheets)}.")
        return choices[folded(hints.sheet)]
    ranks = [_plausibility(sheet, hints) for sheet in sheets]
    best = [sheet for sheet, rank in zip(sheets, ranks, strict=True) if rank == max(ranks)]
    if len(best) > 1 and max(ranks)[0]:
        raise InputError(
            f"{path} has several sheets that could hold the rows. Pass --sheet with {_titles(best)}."
        )
    return best[0]


def _plausibility(sheet: Any, hints: Hints) -> tuple[bool, ...]:
    head = [record for record in islice(_rows(sheet), 100) if not all_blank(record[1])]
    is_table = len(head) > 1 and max(len(cells) for _, cells in head) > hints.labelled
    return bool(head), is_table, sheet.sheet_state == "visible", named_header(head, hints) is not None


def _titles(sheets: list[Any]) -> str:
    return " or ".join(f"'{sheet.title}'" for sheet in sheets)

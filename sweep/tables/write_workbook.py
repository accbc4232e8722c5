"""xlsx output, in which every text is stored as a string."""

import math
from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from sweep.tables.cells import flat_text
from sweep.tables.writing import Extended
from trainables.errors import InputError

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_575, 16_384, 32_767  # Excel's, below a header
_DIGITS = 15  # that Excel keeps of a number
_TIME_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss"}
_FIX = "Write .csv, .jsonl or .parquet instead."


def write_workbook(content: Extended, path: Path) -> None:
    _check_limits(content)
    book = Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True})
    sheet = book.add_worksheet("predictions")
    sheet.freeze_panes(1, 0)
    formats = {kind: book.add_format({"num_format": shown}) for kind, shown in _TIME_FORMATS.items()}
    try:
        for row, cells in enumerate(chain([content.header], content.rows())):
            for column, cell in enumerate(cells):
                if isinstance(cell, bool):
                    sheet.write_boolean(row, column, cell)
                elif _fits_a_number(cell):
                    sheet.write_number(row, column, cell)
                elif _fits_a_time(cell):
                    shown = next(formats[kind] for kind in formats if isinstance(cell, kind))
                    sheet.write_datetime(row, column, cell, shown)
                elif text := flat_text(cell):
                    sheet.write_string(row, column, text)  # which escapes control characters
        book.close()
    except FileCreateError as error:
        raise error.args[0] from None  # the OSError that it wraps
    finally:
        sheet.row_data_fh.close()


def _fits_a_number(cell: Any) -> bool:
    if isinstance(cell, int | Decimal):
        return len(Decimal(cell).as_tuple().digits) <= _DIGITS and math.isfinite(cell)
    return isinstance(cell, float) and math.isfinite(cell)


def _fits_a_time(cell: Any) -> bool:
    """Excel has no time zones, and no dates before 1900."""
    return (
        isinstance(cell, date | time)
        and not getattr(cell, "tzinfo", None)
        and getattr(cell, "year", 1901) > 1900
    )


def _check_limits(content: Extended) -> None:
    """Before any row is computed, since XlsxWriter would cut off what does not fit."""
    table, header = content.table, content.header
    for count, most, what in ((table.length, MAX_ROWS, "rows"), (len(header), MAX_COLUMNS, "columns")):
        if count > most:
            raise InputError(f"The output has {count:,} {what}, and xlsx holds {most:,}. {_FIX}")
    _check_cells(header, f"The header of {table.origin}")
    for number, cells in table.records():
        _check_cells(cells, table.at(number))


def _check_cells(cells: Sequence[Any], where: str) -> None:
    for cell in cells:
        try:
            length = len(flat_text(cell).encode("utf-16-le")) // 2  # as Excel counts
        except UnicodeError:
            raise InputError(
                f"{where}: a cell has half a character, which xlsx cannot hold. Write .jsonl."
            ) from None
        if length > MAX_CHARACTERS:
            raise InputError(
                f"{where}: a cell has {length:,} characters, and xlsx holds {MAX_CHARACTERS:,}. {_FIX}"
            )

"""The values in a table, whose types depend on its format."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")  # what is left of an emoji in JSON that was cut short


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and cell != cell)


def all_blank(cells: Iterable[Any]) -> bool:
    return all(map(is_blank, cells))


def is_nested(cell: Any) -> bool:
    return isinstance(cell, list | tuple | dict)


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def text_of(cell: Any) -> str:
    """The same string whichever format and system the cell was saved in. Empty if it is blank."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if isinstance(cell, str):
        text = cell.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
        if not text.isascii():
            text = _HALF_CHARACTER.sub("\ufffd", unicodedata.normalize("NFC", text)).replace("\xa0", " ")
        return text.strip()
    if is_blank(cell):
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def folded(text: str) -> str:
    """Without differences of case, spacing or character width."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())

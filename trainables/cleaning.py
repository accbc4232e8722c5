"""A text as a model sees it, in training and in prediction alike."""

import re
import unicodedata
from typing import Any

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")  # what is left of an emoji in JSON that was cut short


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and cell != cell) or type(cell).__name__ == "NAType"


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

"""The values in a table, whose types depend on its format."""

import json
import math
import re
import unicodedata
from base64 import b64encode
from collections.abc import Iterable
from datetime import date, time
from typing import Any

from trainables.cleaning import is_blank

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def all_blank(cells: Iterable[Any]) -> bool:
    return all(map(is_blank, cells))


def is_nested(cell: Any) -> bool:
    return isinstance(cell, list | tuple | dict)


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def folded(text: str) -> str:
    """Without differences of case, spacing or character width."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def json_value(cell: Any) -> Any:
    """In the types that JSON has, which leave out NaN and the infinities."""
    if isinstance(cell, dict):
        return {str(name): json_value(value) for name, value in cell.items()}
    if isinstance(cell, list | tuple):
        return [json_value(item) for item in cell]
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else str(cell)
    if cell is None or isinstance(cell, str | int | float):
        return cell
    if isinstance(cell, bytes):
        return b64encode(cell).decode()
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)


def flat_text(cell: Any) -> str:
    """A cell for a format that has no type for it. Unlike `text_of`, this leaves strings as they are."""
    value = json_value(cell)
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and all(isinstance(item, str) and item and "," not in item for item in value):
        return ", ".join(value)
    return json.dumps(value, ensure_ascii=False)

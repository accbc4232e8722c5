"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any, TextIO

from sweep.tables.decoding import decoded, encoding_of
from sweep.tables.names import distinct
from sweep.tables.table import Hints, Record, Table
from trainables.errors import InputError

_BLOCK = 1 << 16
_NOT_SPACE = re.compile(r"\S")


class _Scanner:
    """Hands a stream to the standard decoder a value at a time, so that a long array is never held whole."""

    def __init__(self, stream: TextIO, path: Path) -> None:
        self._stream, self._path = stream, path
        self._decoder = json.JSONDecoder(strict=False)
        self._buffer, self._at = "", 0
        self.line = 1

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while not (found := _NOT_SPACE.search(self._buffer, self._at)):
            if not self._read_more():
                return ""
        self._advance(found.start())
        return found[0]

    def skip(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                line = self.line + self._line_ends(error.pos)
                if not self._read_more():
                    raise self.fault(error.msg.removesuffix(" at").removesuffix(" starting"), line) from None
            except (RecursionError, ValueError) as error:
                raise self.fault(str(error)) from None
            else:
                self._advance(end)
                return value

    def fault(self, cause: str, line: int | None = None) -> InputError:
        return InputError(f"{self._path}, line {line or self.line}: not valid JSON ({cause}). Mend it there.")

    def _line_ends(self, end: int) -> int:
        return self._buffer.count("\n", self._at, end)

    def _advance(self, end: int) -> None:
        self.line += self._line_ends(end)
        self._at = end

    def _read_more(self) -> bool:
        rest = self._buffer[self._at :]
        more = self._stream.read(max(_BLOCK, len(rest)))
        self._buffer, self._at = rest + more, 0
        return bool(more)


def open_json(path: Path, hints: Hints) -> Table:
    encoding = encoding_of(path, hints.encoding)
    with decoded(path, encoding) as stream:
        is_array = _Scanner(stream, path).peek() == "["
    first = [] if is_array else list(islice(_values(path, encoding), 2))
    held = _rows_within(first[0][1], path) if len(first) == 1 else None
    is_lines = not is_array and held is None
    unit = "line" if is_lines else "item"

    def objects() -> Iterator[tuple[int, Any]]:
        for number, value in _values(path, encoding) if held is None else enumerate(held, 1):
            if not isinstance(value, dict | str | None):
                example = '{"text": "...", "label": "..."}'
                raise InputError(f"{path}, {unit} {number}: each row should be an object such as {example}.")
            yield number, value if isinstance(value, dict) else {"text": value}

    keys: dict[str, None] = {}
    length = 0
    for _, row in hints.counted(str(path), objects()):
        keys.update(dict.fromkeys(row))
        length += 1

    def records() -> Iterator[Record]:
        return ((number, [row.get(name) for name in keys]) for number, row in objects())

    how = f"{'JSON Lines' if is_lines else 'JSON'}, {encoding}"
    return Table(str(path), how, distinct(keys), records, length, unit)


def _values(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    """The items of an array with their numbers, or else each value with its line."""
    with decoded(path, encoding) as stream:
        scanner = _Scanner(stream, path)
        if not scanner.skip("["):
            while scanner.peek():
                yield scanner.line, scanner.value()
                scanner.skip(",")
            return
        for number in count(1):
            if scanner.skip("]"):
                break
            yield number, scanner.value()
            if not scanner.skip(",") and scanner.peek() != "]":
                raise scanner.fault("Expecting ',' or ']'")
        if scanner.peek():
            raise scanner.fault("More follows the array")


def _rows_within(value: Any, path: Path) -> list[Any] | None:
    """The rows of a file that is a single object. None if that object is itself a row."""
    if not isinstance(value, dict) or not value:
        return None
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):  # pandas' "split"
        names = distinct(value["columns"])
        if all(isinstance(row, list) and len(row) == len(names) for row in value["data"]):
            return [dict(zip(names, row, strict=True)) for row in value["data"]]
    tables = [
        name for name, rows in value.items() if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    ]
    if len(tables) > 1:
        raise InputError(f"{path} holds several lists of rows: {', '.join(tables)}. Save each as a file.")
    if tables:
        return value[tables[0]]
    if all(isinstance(column, list) for column in value.values()):
        if len({len(column) for column in value.values()}) > 1:
            lengths = ", ".join(f"{name} has {len(column)}" for name, column in value.items())
            raise InputError(f"{path}: the columns should have as many values each, but {lengths}.")
        return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    if all(isinstance(inner, dict) for inner in value.values()):
        index = dict.fromkeys(name for inner in value.values() for name in inner)
        if all(name.isdecimal() for name in index):  # pandas' default, columns by row number
            return [{name: column.get(row) for name, column in value.items()} for row in index]
        return list(value.values())
    return None

"""Files that are whole or absent, and that say which format they are in."""

import json
import os
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from trainables.errors import InputError, first_line

FORMAT = 1


class Damaged(InputError):
    pass


class Stored(BaseModel, frozen=True):
    format: int = FORMAT


S = TypeVar("S", bound=Stored)


def parse(kind: type[S], text: str | bytes, where: object) -> S:
    try:
        content = json.loads(text)
        if content["format"] <= FORMAT:
            return kind.model_validate(content)
    except (ValueError, KeyError, TypeError) as error:
        raise Damaged(f"{where} is damaged ({first_line(error)}). Move it away and run again.") from error
    raise InputError(
        f"{where} is in format {content['format']}, from a later promptsweep. Upgrade to read it."
    )


def load(kind: type[S], path: Path) -> S:
    return parse(kind, path.read_bytes(), path)


def save(stored: Stored, path: Path, indent: int | None = 2) -> None:
    write_whole(path, stored.model_dump_json(indent=indent).encode() + b"\n")


def write_whole(path: Path, content: bytes | memoryview) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

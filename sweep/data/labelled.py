"""A user's own labelled rows."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from pydantic import BaseModel

from trainables.rows import Rows

if TYPE_CHECKING:
    from pandas import DataFrame

Source: TypeAlias = "str | os.PathLike[str] | DataFrame"


class Reading(BaseModel, frozen=True):
    """The user's options. What they leave open is inferred."""

    text_columns: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()
    label_separator: str | None = None  # "none" says that a cell is one label
    encoding: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Part:
    rows: Rows  # in the file's order
    origin: str  # the absolute path, the hub: name, or "a DataFrame"
    how: str  # such as "CSV with ';', cp1252, header on line 3"
    dropped: dict[str, list[int]]  # line numbers, by reason


@dataclass(frozen=True)
class Labelled:
    labels: tuple[str, ...]  # in natural order, each in its commonest spelling
    text_columns: tuple[str, ...]
    label_columns: tuple[str, ...]
    parts: dict[str, Part]  # "train", and "dev" and "test" if given


def read_labelled(sources: Mapping[str, Source], reading: Reading) -> Labelled:
    raise NotImplementedError

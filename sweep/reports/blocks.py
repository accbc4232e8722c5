"""What a report is made of. Every string in them is plain text, which each format escapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    words: int = 1  # how many columns on the left hold words, not numbers
    shades: Sequence[Sequence[float]] = ()  # from 0 to 1, for the other cells
    data: Sequence[dict[str, Any]] = ()  # the numbers in full, for CSV; without them it gets the cells


@dataclass(frozen=True)
class Picture:
    title: str
    figure: "Figure"
    note: str = ""


Block = Table | Picture


def value_text(value: object) -> str:
    """A config's value."""
    if isinstance(value, list | tuple):
        return "/".join(value)
    return f"{value:g}" if isinstance(value, float) else str(value)

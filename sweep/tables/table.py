"""What every format is read into."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from trainables.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

Record = tuple[int, Sequence[Any]]  # a row's number in its source, and its cells

HEAD_ROWS = 1000  # layout and columns are inferred from this many
BATCH_ROWS = 1000
MAX_BYTES = 256_000_000
MAX_ROWS = 500_000


@dataclass(frozen=True)
class Hints:
    """What the caller knows of a table before it is opened."""

    names: tuple[str, ...] = ()  # of columns that it may have, which helps to find its header
    headerless: bool = False  # unless its first row has such names
    encoding: str | None = None
    sheet: str | None = None
    split: str = "train"  # of a Hub data set whose name gives none
    labelled: bool = False  # if so it has several columns and is held in memory, so the limits apply

    def check_bytes(self, origin: str, size: int, state: str = "") -> None:
        if self.labelled and size > MAX_BYTES:
            raise InputError(
                f"{origin} takes {size / 1e6:,.0f} MB{state}, and the limit for labelled rows is "
                f"{MAX_BYTES / 1e6:,.0f} MB. Save a sample of its rows, or only the columns that are needed."
            )

    def check_rows(self, origin: str, rows: int) -> None:
        if self.labelled and rows > MAX_ROWS:
            raise InputError(
                f"{origin} has more than {MAX_ROWS:,} rows, the limit for labelled rows. Use a sample."
            )

    def counted(self, origin: str, records: Iterable[Record]) -> Iterator[Record]:
        for rows, record in enumerate(records, 1):
            self.check_rows(origin, rows)
            yield record


@dataclass(frozen=True)
class Table:
    """Opening one reads it through, so its length is known and its rows will not turn out to be broken."""

    origin: str
    how: str
    columns: tuple[str, ...]  # all different
    records: Callable[[], Iterator[Record]]  # each call starts again; a record has a cell for each column
    length: int
    unit: str = "line"  # what the records' numbers count
    has_header: bool = True
    schema: "pa.Schema | None" = None  # where the format has one

    @cached_property
    def head(self) -> list[Sequence[Any]]:
        return [cells for _, cells in islice(self.records(), HEAD_ROWS)]

    def batches(self) -> Iterator[list[Record]]:
        records = self.records()
        return iter(lambda: list(islice(records, BATCH_ROWS)), [])

    def at(self, number: int) -> str:
        return f"{self.origin}, {self.unit} {number}"

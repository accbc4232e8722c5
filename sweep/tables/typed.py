"""Tables whose columns have names and types: Parquet files, Hub data sets and DataFrames."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from sweep.data.hub import load_split
from sweep.tables.names import distinct
from sweep.tables.table import BATCH_ROWS, Hints, Record, Table
from trainables.errors import InputError, first_line

if TYPE_CHECKING:
    from pandas import DataFrame


def open_parquet(path: Path, hints: Hints) -> Table:
    with _parquet(path) as file:
        schema, metadata = file.schema_arrow, file.metadata
    size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    hints.check_bytes(str(path), size, " unpacked")

    def batches() -> Iterator[pa.RecordBatch]:
        with _parquet(path) as file:
            yield from file.iter_batches(BATCH_ROWS, use_threads=False)

    return _arrow_table(str(path), "Parquet", schema, metadata.num_rows, batches, hints)


@contextmanager
def _parquet(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        # With a buffer, a row group is read a piece at a time.
        with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path} as Parquet ({first_line(error)}). Save it again.") from error


def open_hub(name: str, hints: Hints) -> Table:
    match = re.fullmatch(r"hub:([^:@\s]+)(?::([^:@]+))?(?:@([^:@]+))?", name)
    if not match:
        raise InputError(f"Write a Hub data set as hub:OWNER/NAME[:CONFIG][@SPLIT], not '{name}'.")
    split = match[3] or hints.split
    fix = (
        "Check the connection and the name, hub:OWNER/NAME[:CONFIG][@SPLIT], and set HF_TOKEN if it is gated."
    )
    rows = load_split(match[1], match[2], split, fix).with_format("arrow")
    how = f"Hub data set, split '{split}'"
    return _arrow_table(
        name, how, rows.features.arrow_schema, len(rows), lambda: rows.iter(BATCH_ROWS), hints
    )


def _arrow_table(
    origin: str, how: str, schema: pa.Schema, length: int, batches: Callable[[], Iterable[Any]], hints: Hints
) -> Table:
    hints.check_rows(origin, length)

    def records() -> Iterator[Record]:
        columns = ([column.to_pylist() for column in batch.columns] for batch in batches())
        return enumerate((cells for batch in columns for cells in zip(*batch, strict=True)), 1)

    return Table(origin, how, distinct(schema.names), records, length, "row", schema=schema)


def open_frame(frame: "DataFrame", hints: Hints) -> Table:
    import numpy as np
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Give a path, a hub: name or a pandas DataFrame, not a {type(frame).__name__}.")
    origin = "a DataFrame"
    hints.check_rows(origin, len(frame))

    def plain(cell: Any) -> Any:
        if cell is pd.NA or cell is pd.NaT or (isinstance(cell, float) and cell != cell):
            return None
        if isinstance(cell, set | frozenset):
            return sorted(cell, key=str)
        return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell

    def records() -> Iterator[Record]:
        return enumerate((list(map(plain, row)) for row in frame.itertuples(index=False, name=None)), 1)

    # pandas numbers unnamed columns from 0, and the options number them from 1.
    has_header = list(frame.columns) != list(range(frame.shape[1]))
    columns = distinct(name if has_header else None for name in frame.columns)
    return Table(origin, "DataFrame", columns, records, len(frame), "row", has_header)


def class_names(table: Table, column: str) -> list[str] | None:
    """What a column's numbers stand for, where `datasets` has recorded that."""
    if table.schema is None or b"ClassLabel" not in (table.schema.metadata or {}).get(b"huggingface", b""):
        return None
    from datasets import Features

    feature = Features.from_arrow_schema(table.schema)[table.schema.names[table.columns.index(column)]]
    return getattr(getattr(feature, "feature", feature), "names", None)  # perhaps those of a list's items

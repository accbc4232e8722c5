"""Parquet output, in which each column has one type."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sweep.tables.cells import flat_text
from sweep.tables.table import Table
from sweep.tables.writing import Extended
from trainables.errors import InputError, first_line

_ADDED_TYPES = {str: pa.string(), float: pa.float64(), list: pa.list_(pa.string())}
_MISFITS = (pa.ArrowException, OverflowError, UnicodeError, TypeError)


def write_parquet(content: Extended, path: Path) -> None:
    table = content.table
    own = _common_types(table) if table.schema is None else table.schema.types
    types = [*own, *(_ADDED_TYPES[kind] for kind in content.added.values())]
    fields = [
        (name, pa.string() if kind is None else kind)
        for name, kind in zip(content.header, types, strict=True)
    ]
    schema = pa.schema(fields)
    with pq.ParquetWriter(path, schema) as writer:
        for batch in content.batches:
            try:
                arrays = [
                    _array(cells, kind) for cells, kind in zip(zip(*batch, strict=True), types, strict=True)
                ]
            except _MISFITS as error:
                raise InputError(
                    f"Parquet cannot hold a value of {table.origin} ({first_line(error)}). Write .jsonl."
                ) from error
            writer.write_batch(pa.record_batch(arrays, schema=schema))


def _array(cells: Sequence[Any], kind: pa.DataType | None) -> pa.Array:
    if kind is None:
        return pa.array([None if cell is None else flat_text(cell) for cell in cells], pa.string())
    return pa.array(cells, kind)


def _common_types(table: Table) -> list[pa.DataType | None]:
    """For each column the type that fits all its cells, or None if only their spelling as text does."""
    types: list[pa.DataType | None] = [pa.null()] * len(table.columns)
    for batch in table.batches():
        columns = zip(*(cells for _, cells in batch), strict=True)
        types = [_widened(kind, cells) for kind, cells in zip(types, columns, strict=True)]
    # Parquet has no form for an object without keys.
    return [None if "struct<>" in str(kind) else kind for kind in types]


def _widened(kind: pa.DataType | None, cells: Sequence[Any]) -> pa.DataType | None:
    kinds = {type(cell) for cell in cells if cell is not None}
    # Arrow would turn true into 1.0 beside floats, and cut the time off a moment beside dates.
    if kind is None or (len(kinds) > 1 and kinds != {int, float}):
        return None
    try:
        schemas = [pa.schema([("cells", each)]) for each in (kind, pa.array(cells).type)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except _MISFITS:
        return None

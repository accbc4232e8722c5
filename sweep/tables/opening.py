"""Opening a table in any of the formats."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from sweep.tables.delimited import open_delimited
from sweep.tables.objects import open_json
from sweep.tables.table import Hints, Table
from trainables.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

Source: TypeAlias = "str | os.PathLike[str] | DataFrame"

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old Office file, or has a password",
    b"\x1f\x8b": "compressed",
    b"%PDF": "a PDF",
}


def file_of(source: Source) -> Path | None:
    """The absolute path of a source that is a file, which must exist."""
    if not isinstance(source, str | os.PathLike) or os.fspath(source).startswith("hub:"):
        return None
    path = Path(source).expanduser().resolve()
    if not os.path.exists(path):  # noqa: PTH110  pathlib's raises for a name that is too long
        raise InputError(f"{path} does not exist. Give a file, or a Hub data set as hub:OWNER/NAME.")
    if not path.is_file():
        raise InputError(f"{path} is a {'folder' if path.is_dir() else 'pipe or device'}. Give a file.")
    return path


def open_table(source: Source, hints: Hints) -> Table:
    table = _open(source, hints)
    # A header alone is a batch with nothing to predict, which is no mistake.
    if not table.columns or (hints.labelled and not table.length):
        raise InputError(f"{table.origin} has no rows.")
    return table


def _open(source: Source, hints: Hints) -> Table:
    if path := file_of(source):
        try:
            return _open_file(path, Path(source).suffix.lower(), hints)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    from sweep.tables.typed import open_frame, open_hub

    if isinstance(source, str | os.PathLike):
        return open_hub(os.fspath(source), hints)
    return open_frame(source, hints)


def _open_file(path: Path, suffix: str, hints: Hints) -> Table:
    hints.check_bytes(str(path), path.stat().st_size)
    with path.open("rb") as stream:
        start = stream.read(5)
    if not start:
        raise InputError(f"{path} is empty.")
    for signature, what in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise InputError(f"{path} is {what}. Save it as plain CSV, JSON, Parquet or xlsx.")
    if start.startswith(b"PK\x03\x04") or suffix in (".xlsx", ".xlsm"):
        from sweep.tables.workbook import open_workbook

        return open_workbook(path, hints)
    if start == b"PAR1\x15" or suffix in (".parquet", ".pq"):
        from sweep.tables.typed import open_parquet

        return open_parquet(path, hints)
    if suffix in (".json", ".jsonl", ".ndjson") or (suffix != ".txt" and start.startswith((b'{"', b'[{"'))):
        return open_json(path, hints)
    return open_delimited(path, hints, is_txt=suffix == ".txt")

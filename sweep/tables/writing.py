"""Writing a table with added columns, in the format that a file's suffix names."""

import csv
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from sweep.tables.cells import flat_text, folded, is_number, json_value
from sweep.tables.names import distinct
from sweep.tables.table import Table
from trainables.errors import InputError


@dataclass(frozen=True)
class Extended:
    """A table and the columns that are computed for it as it is written."""

    table: Table
    added: dict[str, type]  # str, float or list, which is of strings
    batches: Iterable[list[Sequence[Any]]]  # of whole rows, the added cells last

    @property
    def header(self) -> list[str]:
        """A column of the table gives way to an added one of the same name, and is marked as the input's."""
        taken = {folded(name) for name in self.added}
        own = [name for name in self.table.columns if folded(name) not in taken]
        clashing = [name for name in self.table.columns if folded(name) in taken]
        renamed = distinct([*own, *(f"input_{name}" for name in clashing)])[len(own) :]
        new_names = dict(zip(clashing, renamed, strict=True))
        return [*(new_names.get(name, name) for name in self.table.columns), *self.added]

    def rows(self) -> Iterator[Sequence[Any]]:
        return (row for batch in self.batches for row in batch)


Writer = Callable[[Extended, Path], None]


def write_delimited(content: Extended, stream: IO[str], separator: str = ",") -> None:
    writer = csv.writer(stream, delimiter=separator)
    writer.writerow(map(inert, content.header))
    writer.writerows(map(inert, row) for row in content.rows())


def inert(cell: Any) -> str:
    """With an apostrophe before anything that a spreadsheet would evaluate."""
    text = flat_text(cell)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not is_number(text.strip())
    return f"'{text}" if is_formula else text


def _write_delimited_file(content: Extended, path: Path, separator: str) -> None:
    # Without the byte-order mark, Excel takes UTF-8 for a Windows code page.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as stream:
        write_delimited(content, stream, separator)


def _write_json_lines(content: Extended, path: Path) -> None:
    header = content.header
    # Only half a character needs replacing, and that gives its JSON escape.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        for row in content.rows():
            print(
                json.dumps(json_value(dict(zip(header, row, strict=True))), ensure_ascii=False), file=stream
            )


def _write_parquet(content: Extended, path: Path) -> None:
    from sweep.tables.write_parquet import write_parquet

    write_parquet(content, path)


def _write_workbook(content: Extended, path: Path) -> None:
    from sweep.tables.write_workbook import write_workbook

    write_workbook(content, path)


_WRITERS: dict[str, Writer] = {
    ".csv": partial(_write_delimited_file, separator=","),
    ".tsv": partial(_write_delimited_file, separator="\t"),
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
}


@contextmanager
def reserved(output: str | os.PathLike[str], source: Path | None) -> Iterator[Callable[[Extended], None]]:
    """Refuses a bad path at once. Yields a function after which the file is there whole, or as it was."""
    suffix = Path(output).suffix.lower()
    path = Path(output).expanduser().resolve()
    if suffix not in _WRITERS:
        raise InputError(f"Cannot write {output}: end its name in {', '.join(_WRITERS)} to choose a format.")
    with ExitStack() as stack:
        with _writing(path):
            if path.exists() and not path.is_file():
                raise InputError(f"Cannot write {path}: it is a folder or a device. Name a file.")
            if source and path.exists() and path.samefile(source):
                raise InputError(f"{path} is the input, which is never overwritten. Choose another --output.")
            scratch = Path(stack.enter_context(TemporaryDirectory(prefix=".partial-", dir=path.parent)))

        def write(content: Extended) -> None:
            with _writing(path):
                _WRITERS[suffix](content, draft := scratch / path.name)
                with draft.open("rb+") as stream:
                    os.fsync(stream.fileno())
                draft.replace(path)

        yield write


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(
            f"Cannot write {path}: there is no folder {path.parent}. Create it first."
        ) from error
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Choose another --output."
        ) from error

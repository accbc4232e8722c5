"""A model's predictions for a table of any length, a batch at a time."""

import os
import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import IO, TYPE_CHECKING, Any

from rich.console import Console

from sweep.command import console, progress_bar
from sweep.tables import columns
from sweep.tables.names import Wanted, names_of
from sweep.tables.opening import Source, file_of, open_table
from sweep.tables.table import Hints, Table
from sweep.tables.writing import Extended, reserved, write_delimited

if TYPE_CHECKING:
    from pandas import DataFrame

    from trainables.model import Model

_SECONDS_BETWEEN_LINES = 10


@dataclass
class Predicted:
    rows: int = 0
    without_text: int = 0  # of those rows; their predictions are empty


def predict_file(
    model: "Model | str | os.PathLike[str]",
    input: Source,
    output: str | os.PathLike[str] | IO[str] | None = None,
    *,
    text_column: Wanted = (),
    encoding: str | None = None,
    sheet: str | int | None = None,
    precision: str = "auto",
    messages: Console | None = None,
) -> Predicted:
    """Writes the input's rows with the model's columns added.

    The output's suffix names its format; a stream, by default standard output, gets CSV. `precision` applies
    to a model given by its folder. Progress goes to `messages`, by default standard error.
    """
    messages, source = messages or console(sys.stderr), file_of(input)
    destination = (
        reserved(output, source)
        if isinstance(output, str | os.PathLike)
        else nullcontext(lambda content: write_delimited(content, output or sys.stdout))
    )
    predicted, hints = Predicted(), _hints(text_column, encoding, sheet)
    with (
        destination as write,
        _extended(_loaded(model, precision), input, hints, predicted, messages) as content,
    ):
        write(content)
    blank = f"; {predicted.without_text:,} had no text" if predicted.without_text else ""
    place = f" to {output}" if isinstance(output, str | os.PathLike) else ""
    messages.print(f"Wrote {predicted.rows:,} rows{place}{blank}.")
    return predicted


def predict_frame(
    model: "Model | str | os.PathLike[str]",
    input: Source,
    *,
    text_column: Wanted = (),
    encoding: str | None = None,
    sheet: str | int | None = None,
    precision: str = "auto",
) -> "DataFrame":
    """The same rows as a new DataFrame. One that was given keeps its index and types."""
    import pandas as pd

    hints, silent = _hints(text_column, encoding, sheet), console(sys.stderr, quiet=True)
    with _extended(_loaded(model, precision), input, hints, Predicted(), silent) as content:
        frame = pd.DataFrame(list(content.rows()), columns=content.header)
    if not isinstance(input, pd.DataFrame):
        return frame
    renamed = {name: f"input_{name}" for name in content.added}
    return input.rename(columns=renamed).assign(**{name: frame[name].array for name in content.added})


def _hints(text_column: Wanted, encoding: str | None, sheet: str | int | None) -> Hints:
    return Hints(names_of(text_column), encoding=encoding, sheet=None if sheet is None else str(sheet))


def _loaded(model: "Model | str | os.PathLike[str]", precision: str) -> "Model":
    from trainables.model import Model  # slow, so mistakes in the paths are refused before it

    return Model.load(model, precision=precision) if isinstance(model, str | os.PathLike) else model


@contextmanager
def _extended(
    model: "Model", input: Source, asked: Hints, predicted: Predicted, messages: Console
) -> Iterator[Extended]:
    table = open_table(input, replace(asked, names=asked.names + model.text_columns))
    texts = columns.text_columns(table, asked.names, model.text_columns)
    messages.print(f"{table.origin} ({table.how}): {table.length:,} rows, texts in {' and '.join(texts)}")
    added: dict[str, type] = dict.fromkeys(model.columns([]), float)
    added["prediction"] = list if model.multilabel else str
    with closing(_batches(model, table, texts, predicted, messages)) as batches:
        yield Extended(table, added, batches)


def _batches(
    model: "Model", table: Table, text_columns: columns.Columns, predicted: Predicted, messages: Console
) -> Generator[list[Sequence[Any]], None, None]:
    text_of = columns.text_reader(table, text_columns)
    with _progress(table.length, messages) as show:
        for batch in table.batches():
            texts = [text_of(record) for record in batch]
            added = zip(*model.columns(texts).values(), strict=True)
            yield [[*cells, *more] for (_, cells), more in zip(batch, added, strict=True)]
            predicted.rows += len(batch)
            predicted.without_text += texts.count(None)
            show(predicted.rows)


@contextmanager
def _progress(total: int, console: Console) -> Iterator[Callable[[int], None]]:
    """A bar, or a line now and then where there is no terminal."""
    bar = progress_bar("{task.completed:,}/{task.total:,} rows", console)
    task = bar.add_task("", total=total)
    has_bar = console.is_terminal
    next_line = 0.0

    def show(done: int) -> None:
        nonlocal next_line
        bar.update(task, completed=done)
        if not has_bar and done < total and time.monotonic() >= next_line:
            console.print(f"{done:,}/{total:,} rows")
            next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    with bar if has_bar else nullcontext():
        yield show

"""Running a sweep and loading its model."""

import os
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from search_spaces.axes import read_axis
from sweep.chatter import diverted_chatter
from sweep.command import Terminal, console, share
from sweep.data.labelled import Reading, Source
from sweep.request import Request
from sweep.summary import Summary
from sweep.tables.names import Wanted, names_of
from trainables.model import Model

Place = str | os.PathLike[str]


def run(
    train: "Source | None" = None,
    *,
    dev: "Source | None" = None,
    test: "Source | None" = None,
    text_column: Wanted = (),
    label_column: Wanted = (),
    label_separator: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    template: str | None = None,
    label_words: Sequence[str] | None = None,
    space: Place | None = None,
    task: str | None = None,
    data_dir: Place | None = None,
    source: Literal["files", "hub", "lm-bff"] | None = None,
    shots: int | Sequence[int] | None = None,
    model: Place | None = None,
    seeds: int | Sequence[int] | None = None,
    test_rows: int | None = None,
    endpoint: str | None = None,
    settings: Mapping[str, Any] | None = None,
    search: Literal["grid", "optuna", "auto"] | None = None,
    trials: int | None = None,
    scheduler: Literal["none", "asha"] = "none",
    budget: str | None = None,
    quick: bool = False,
    gpus_per_trial: float | Literal["auto"] = "auto",
    cpus_per_trial: int | Literal["auto"] = "auto",
    precision: Literal["auto", "bf16", "fp16", "fp32"] = "auto",
    cuda_graphs: bool = False,
    address: str | None = None,
    out: Place | None = None,
    search_only: bool = False,
    no_model: bool = False,
    quiet: bool = False,
) -> Summary:
    """`python -m sweep.run`, whose options these are. `settings` is `--set`: a list of values is swept."""
    started = time.time()
    from sweep.launch import launch  # with Ray, which a program that only predicts does without

    named = {"template": template, "label_words": label_words}
    given = {key: value for key, value in named.items() if value is not None} | dict(settings or {})
    parts = {"train": train, "dev": dev, "test": test}
    data_dir = data_dir or os.environ.get("SWEEP_DATA_DIR")
    request = Request(
        space=None if space is None else os.fspath(space),
        task=task,
        data_dir=Path(data_dir) if data_dir else None,
        source=source,
        own={part: rows for part, rows in parts.items() if rows is not None},
        reading=Reading(
            text_columns=names_of(text_column),
            label_columns=names_of(label_column),
            label_separator=label_separator,
            encoding=encoding,
            sheet=None if sheet is None else str(sheet),
        ),
        shots=None if shots is None else _several(shots),
        model=None if model is None else os.fspath(model),
        seeds=None if seeds is None else _several(seeds),
        settings={key: read_axis(key, _as_lists(value)) for key, value in given.items()},
        test_rows=test_rows,
        endpoint=endpoint,
        exports=not no_model,
        search=search,
        trials=trials,
        scheduler=scheduler,
        budget=None if budget is None else str(budget),
        share=share(str(cpus_per_trial), str(gpus_per_trial), cuda_graphs, precision),
        quick=quick,
        search_only=search_only,
        out=None if out is None else Path(out),
    )
    shown = console(sys.stdout, quiet)
    with diverted_chatter() as log_to:
        terminal = Terminal(shown, shown, log_to, as_json=False)
        summary = launch(request, address or os.environ.get("RAY_ADDRESS", "local"), terminal, started)
        terminal.print_summary(summary)
    return summary


def load(model: Summary | Place, *, precision: str = "auto") -> Model:
    """The model of a sweep, or the one in a folder."""
    return Model.load(model.out if isinstance(model, Summary) else model, precision=precision)


def _several(values: int | Sequence[int]) -> tuple[int, ...]:
    return (values,) if isinstance(values, int) else tuple(values)


def _as_lists(value: Any) -> Any:
    """As a space file would write it."""
    return [_as_lists(each) for each in value] if isinstance(value, list | tuple | range) else value

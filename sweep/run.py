"""`python -m sweep.run`"""

import time
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from sweep import command


def run(
    train: Annotated[
        str | None, Option(metavar="FILE", help="Your labelled rows: CSV, JSON, Parquet, xlsx or hub:NAME.")
    ] = None,
    dev: Annotated[
        str | None, Option(metavar="FILE", help="Rows that pick the winner. Default: some of --train.")
    ] = None,
    test: Annotated[
        str | None, Option(metavar="FILE", help="Rows that score it. Default: five folds of --train.")
    ] = None,
    text_column: Annotated[
        list[str] | None, Option(metavar="NAME|N", help="Twice for a pair. Default: inferred.")
    ] = None,
    label_column: Annotated[
        list[str] | None, Option(metavar="NAME|N", help="Repeat it for 0/1 columns. Default: inferred.")
    ] = None,
    label_separator: Annotated[
        str | None, Option(metavar="TEXT|none", help="What stands between the labels of one row.")
    ] = None,
    encoding: command.Encoding = None,
    sheet: command.Sheet = None,
    template: Annotated[
        str | None, Option(metavar="TEXT", help="The prompt, such as '{text} It was {mask}.'")
    ] = None,
    label_words: Annotated[
        str | None, Option(metavar="A,B[,...]", help="In label order. Default: the names, or searched for.")
    ] = None,
    space: Annotated[
        str | None, Option(metavar="NAME|FILE.yaml", help="What to try, such as dart_scl. Default: auto.")
    ] = None,
    task: Annotated[str | None, Option(metavar="NAME", help="A built-in task. Default: the space's.")] = None,
    data_dir: command.DataDir = None,
    source: Annotated[
        Literal["files", "hub", "lm-bff"] | None,
        Option(help="Where rows come from. Default: --data-dir, else hub."),
    ] = None,
    shots: Annotated[
        str | None,
        Option(metavar="N[,N...]", help="Training rows per class, or for each. Default: the task's."),
    ] = None,
    model: Annotated[str | None, Option(metavar="ID|DIR", help="A masked LM. Default: the space's.")] = None,
    seeds: Annotated[
        str | None, Option(metavar="N[,N...]", help="Each has its own rows and winner. Default: the task's.")
    ] = None,
    test_rows: command.TestRows = None,
    endpoint: command.Endpoint = None,
    settings: command.Settings = None,
    search: Annotated[
        Literal["grid", "optuna", "auto"] | None,
        Option(help="How to choose the trials. Default: grid, or auto with --quick or a budget."),
    ] = None,
    trials: command.Trials = None,
    scheduler: Annotated[
        Literal["none", "asha"], Option(help="asha ends unpromising trials early.")
    ] = "none",
    budget: Annotated[
        str | None, Option(metavar="10m", help="End within this time, test runs included.")
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="A small model, two rates, batch 8 and up to 30 updates.")
    ] = False,
    gpus_per_trial: command.Gpus = "auto",
    cpus_per_trial: command.Cpus = "auto",
    address: command.Address = "local",
    precision: command.Precision = "auto",
    cuda_graphs: command.Graphs = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The sweep's folder. Default: one in runs/.")
    ] = None,
    search_only: Annotated[
        bool, Option("--search-only", help="Pick the winners, but do not test them.")
    ] = False,
    no_model: Annotated[bool, Option("--no-model", help="Test the winners, but export no model.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan, offline, and stop.")] = False,
    as_json: command.Json = False,
    listing: Annotated[bool, Option("--list", help="Show the built-in spaces and tasks.")] = False,
) -> None:
    """Search a space on dev rows, test each seed's winner, and export a model."""
    started = time.time()
    with command.terminal(as_json) as terminal:
        from search_spaces.axes import read_settings
        from sweep.data.labelled import Reading
        from sweep.display import show_catalogue
        from sweep.launch import launch, rehearse
        from sweep.request import Request

        if listing:
            show_catalogue(terminal.results)
            return
        prompt = {"template": template, "label_words": label_words}
        named = [f"{key}={value}" for key, value in prompt.items() if value is not None]
        files = {"train": train, "dev": dev, "test": test}
        request = Request(
            space=space,
            task=task,
            data_dir=data_dir,
            source=source,
            own={part: file for part, file in files.items() if file is not None},
            reading=Reading(
                text_columns=tuple(text_column or ()),
                label_columns=tuple(label_column or ()),
                label_separator=label_separator,
                encoding=encoding,
                sheet=sheet,
            ),
            shots=command.integers("--shots", shots),
            model=model,
            endpoint=endpoint,
            test_rows=test_rows,
            seeds=command.integers("--seeds", seeds),
            settings=read_settings([*named, *(settings or ())]),
            search=search,
            trials=trials,
            scheduler=scheduler,
            budget=budget,
            share=command.share(cpus_per_trial, gpus_per_trial, cuda_graphs, precision),
            quick=quick,
            search_only=search_only,
            exports=not no_model,
            out=out,
        )
        if not dry_run:
            terminal.print_summary(launch(request, address, terminal, started))
            return
        outline = rehearse(request, address, terminal)
        if as_json:
            terminal.print_json(outline)


if __name__ == "__main__":
    command.app_of(run)()

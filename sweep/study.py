"""`python -m sweep.study`"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from sweep import command


def study(
    name: Annotated[
        str | None, Argument(metavar="NAME|FILE.yaml", help="Without one, lists the studies.")
    ] = None,
    data_dir: command.DataDir = None,
    model: Annotated[str | None, Option(metavar="ID|DIR", help="In place of the study's models.")] = None,
    seeds: Annotated[str | None, Option(metavar="N[,N...]", help="In place of the tasks' seeds.")] = None,
    settings: command.Settings = None,
    search: Annotated[
        Literal["grid", "optuna", "auto"], Option(help="How each sweep chooses its trials.")
    ] = "grid",
    trials: command.Trials = None,
    test_rows: command.TestRows = None,
    endpoint: command.Endpoint = None,
    chat_model: Annotated[str | None, Option(metavar="NAME", help="The model to ask at --endpoint.")] = None,
    gpus_per_trial: command.Gpus = "auto",
    cpus_per_trial: command.Cpus = "auto",
    address: command.Address = "local",
    precision: command.Precision = "auto",
    cuda_graphs: command.Graphs = False,
    out: Annotated[Path, Option(metavar="DIR", help="Where studies and their sweeps go.")] = Path(
        "runs/studies"
    ),
    dry_run: Annotated[bool, Option("--dry-run", help="Print the cost, offline, and stop.")] = False,
    as_json: Annotated[
        bool, Option("--json", help="Print the cost as JSON, and all else to standard error.")
    ] = False,
) -> None:
    """Run a matrix of sweeps as one job, and write its table or figure."""
    with command.terminal(as_json) as terminal:
        from search_spaces.axes import read_settings
        from sweep.request import Request
        from sweep.studies.definition import BUILT_IN, load_study
        from sweep.studies.running import run_study

        if name is None:
            for each in BUILT_IN:
                terminal.results.print(f"{each:<17}{load_study(each).title}")
            return
        options = Request(
            data_dir=data_dir,
            model=model,
            endpoint=endpoint,
            seeds=command.integers("--seeds", seeds),
            settings=read_settings(settings or ()),
            search=search,
            trials=trials,
            test_rows=test_rows,
            share=command.share(cpus_per_trial, gpus_per_trial, cuda_graphs, precision),
        )
        cost = run_study(name, options, chat_model, out, address, dry_run, terminal)
        if as_json:
            terminal.print_json(cost)


if __name__ == "__main__":
    command.app_of(study)()

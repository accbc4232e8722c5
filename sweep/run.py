"""`python -m sweep.run`"""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from sweep import command
from trainables.errors import InputError


def run(
    space: Annotated[
        str | None, Option(metavar="NAME|FILE.yaml", help="What to try, such as dart_scl.")
    ] = None,
    task: Annotated[str | None, Option(metavar="NAME", help="A built-in task. Default: the space's.")] = None,
    data_dir: Annotated[
        Path | None,
        Option(envvar="SWEEP_DATA_DIR", metavar="DIR", help="The tasks' files. Default: the Hub."),
    ] = None,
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
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=V[,V...]", help="Fix or sweep a config key. Repeatable."),
    ] = None,
    search: Annotated[
        Literal["grid", "optuna", "auto"] | None,
        Option(help="How to choose the trials. Default: grid, or auto with --quick or --budget."),
    ] = None,
    trials: Annotated[
        int | None, Option(metavar="N", help="Optuna's trials for each seed. Default: 20.")
    ] = None,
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
    precision: Annotated[
        Literal["auto", "bf16", "fp16", "fp32"], Option(help="auto is 16 bits where they are native.")
    ] = "auto",
    cuda_graphs: command.Graphs = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The sweep's folder. Default: one in runs/.")
    ] = None,
    search_only: Annotated[
        bool, Option("--search-only", help="Pick the winners, but do not test them.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan, offline, and stop.")] = False,
    as_json: command.Json = False,
    listing: Annotated[bool, Option("--list", help="Show the built-in spaces and tasks.")] = False,
) -> None:
    """Search a space on dev rows, then test each seed's winner."""
    started = time.time()
    with command.terminal(as_json) as terminal:
        from sweep.budget import parse_budget
        from sweep.cluster import joined
        from sweep.display import show_catalogue, show_plan
        from sweep.pipeline import Sweep
        from sweep.plan import Request, make_plan
        from sweep.search import Strategy
        from sweep.summary import Counts, Outline

        if listing:
            show_catalogue(terminal.results)
            return
        if space is None:
            raise InputError("Say what to try, as in --space dart_scl. --list shows the choices.")
        default_search = "auto" if budget or (quick and scheduler == "none") else "grid"
        seconds = None if budget is None else parse_budget(budget)
        request = Request(
            space=space,
            task=task,
            data_dir=data_dir,
            source=source,
            shots=command.integers("--shots", shots),
            model=model,
            seeds=command.integers("--seeds", seeds),
            settings=settings or (),
            strategy=Strategy(search or default_search, trials, scheduler, seconds),
            share=command.share(cpus_per_trial, gpus_per_trial, cuda_graphs, precision),
            quick=quick,
            search_only=search_only,
            out=out,
        )
        with joined(address, terminal.messages.print) as cluster:
            with terminal.waiting("Getting the data and the model"):
                plan = make_plan(replace(request, cluster=cluster), dry_run=dry_run)
            show_plan(plan, terminal.plan)
            if not dry_run:
                terminal.print_summary(Sweep(plan, terminal.messages, terminal.log_to, started=started).run())
            elif as_json:
                counts = Counts(planned=plan.trials, reused=plan.reusable_trials())
                terminal.print_json(Outline.of(plan, counts))


if __name__ == "__main__":
    command.app_of(run)()

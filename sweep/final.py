"""`python -m sweep.final`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from sweep import command


def final(
    source: Annotated[str, Option("--from", metavar="RUN_ID|DIR", help="The search's MLflow run or folder.")],
    data_dir: Annotated[
        Path | None, Option(metavar="DIR", help="The task's files, if they have moved.")
    ] = None,
    gpus_per_trial: command.Gpus = "auto",
    cpus_per_trial: command.Cpus = "auto",
    address: command.Address = "local",
    cuda_graphs: command.Graphs = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where results go. Default: the search's folder.")
    ] = None,
    as_json: command.Json = False,
) -> None:
    """Test the best dev configs of a finished search, one run for each of its seeds."""
    with command.terminal(as_json) as terminal:
        from sweep.cluster import joined
        from sweep.display import show_plan
        from sweep.handover import plan_finals, read_search
        from sweep.launch import run_one
        from sweep.pipeline import Sweep
        from sweep.tracking import Tracker

        folder = Path(source).expanduser()
        run_id = None if folder.is_dir() else source
        search = Tracker().finished_search(run_id) if run_id else read_search(folder)
        share = command.share(cpus_per_trial, gpus_per_trial, cuda_graphs)
        with joined(address, terminal.messages.print) as cluster:
            with terminal.waiting("Getting the data and the model"):
                plan = plan_finals(search, share, data_dir, out, cluster)
            show_plan(plan, terminal.plan)
            terminal.print_summary(run_one(Sweep(plan, search, run_id), terminal))


if __name__ == "__main__":
    command.app_of(final)()

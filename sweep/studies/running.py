"""From a study's name to its files."""

from dataclasses import replace
from pathlib import Path

from sweep.cluster import joined
from sweep.command import Terminal
from sweep.data.splits import NO_SOURCE
from sweep.pipeline import Sweep
from sweep.plan import Plan
from sweep.reports import formats
from sweep.reports.blocks import Block, Picture
from sweep.request import Request
from sweep.studies.definition import load_study
from sweep.studies.drawing import check_drawable, draw, templates
from sweep.studies.planning import Cost, plan_cells
from sweep.together import run_sweeps
from trainables.errors import first_line, resumable
from trainables.rows import digest
from trainables.storage import write_whole


def run_study(
    name: str,
    options: Request,
    chat_model: str | None,
    out: Path,
    address: str,
    dry_run: bool,
    terminal: Terminal,
) -> Cost:
    study, out = load_study(name), out.expanduser().resolve()
    trains = not dry_run and study.show != "templates"
    if trains and study.show == "umap":
        from sweep.reports.analyses import require_umap

        require_umap()
    with joined(address, terminal.messages.print) as cluster:
        cells = list(study.cells(replace(options, cluster=cluster), chat_model))
        with terminal.waiting("Getting the data and the models"):
            plans = plan_cells(cells, out / "sweeps", dry_run=not trains)
        check_drawable(study, cells, plans)
        # By its sweeps, so that a scaled-down run never replaces the full one's table.
        folder = out / f"{Path(name).stem}-{digest([plan.folder.path.name for plan in plans])[:6]}"
        cost = Cost.of([] if study.show == "templates" else plans)
        _show_plan(study.title, cost, plans, folder, terminal)
        if dry_run:
            return cost
        try:
            folder.mkdir(parents=True, exist_ok=True)
            terminal.log_to(folder / "study.log")
            if trains:
                run_sweeps(list(map(Sweep, plans)), terminal.messages)
            with terminal.waiting("Drawing"):
                blocks = draw(study, cells, plans) if trains else templates(cells, plans)
                _write(study.title, blocks, folder)
        except OSError as error:
            raise resumable(f"Could not write in {folder}: {first_line(error)}") from error
    formats.show(blocks, terminal.plan)
    terminal.plan.print(f"Results: {folder / 'study.html'}, and beside it as Markdown, LaTeX and CSV")
    return cost


def _show_plan(title: str, cost: Cost, plans: list[Plan], folder: Path, terminal: Terminal) -> None:
    allocation = plans[0].allocation
    reused = f"; {cost.reused:,} are in the ledgers already" if cost.reused else ""
    lines = {
        "Study": title,
        "Sweeps": f"{cost.sweeps} with {', '.join(dict.fromkeys(plan.identity.model for plan in plans))}",
        "Trials": f"up to {cost.trials:,}, with {cost.updates:,} updates; {cost.finals:,} test runs{reused}",
        "Compute": f"{allocation.device}, {allocation.precision}, {allocation.most_at_once} at a time",
        "Output": folder,
    }
    if lacking := {plan.task.name for plan in plans if plan.identity.source == NO_SOURCE}:
        lines["Needs"] = (
            f"--data-dir with the files of {', '.join(sorted(lacking))}, which the Hub does not have"
        )
    terminal.plan.print("".join(f"{heading:<9}{text}\n" for heading, text in lines.items()))


def _write(title: str, blocks: list[Block], folder: Path) -> None:
    from sweep.reports.figures import rendered

    for suffix in formats.FORMATS:
        write_whole(folder / f"study.{suffix}", formats.file_content(suffix, title, blocks))
    for number, picture in enumerate((block for block in blocks if isinstance(block, Picture)), 1):
        for suffix in ("pdf", "svg"):
            write_whole(folder / f"figure-{number}.{suffix}", rendered(picture.figure, suffix))

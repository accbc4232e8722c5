"""`python -m sweep.report`"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from sweep import command
from trainables.errors import InputError


def report(
    folders: Annotated[
        list[Path], Argument(metavar="DIR...", help="One sweep's folder, or several to compare.")
    ],
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a .md, .tex, .csv or .html.")
    ] = None,
    kind: Annotated[
        Literal["terminal", "md", "tex", "csv", "html"], Option("--format", help="What to print.")
    ] = "terminal",
    metric: Annotated[
        str | None, Option(metavar="NAME", help="To compare by. Default: the sweeps' own.")
    ] = None,
    against: Annotated[
        list[str] | None,
        Option(metavar="METHOD", help="What the others are set against. Default: the first."),
    ] = None,
    all_pairs: Annotated[bool, Option("--all-pairs", help="Set every method against every other.")] = False,
    analyses: Annotated[
        bool, Option("--analyses", help="For one sweep: add R_D, a UMAP picture and nearest words.")
    ] = False,
) -> None:
    """Write one sweep's report.html, or say whether several differ."""
    with command.terminal(as_json=False) as terminal:
        from sweep.folder import Folder
        from sweep.reports import formats, single
        from sweep.reports.blocks import Block
        from sweep.reports.comparison import comparison, entries_of
        from sweep.reports.outcome import Outcome
        from trainables.storage import write_whole

        suffix = output.suffix.lower().removeprefix(".") if output else ""
        if output and suffix not in formats.FORMATS:
            raise InputError(f"Cannot write {output}: end its name in .md, .tex, .csv or .html.")
        outcomes = [Outcome.load(folder) for folder in folders]
        if len({outcome.path for outcome in outcomes}) < len(outcomes):
            raise InputError("A folder is named twice.")
        if analyses if len(outcomes) > 1 else metric or against or all_pairs:
            raise InputError("--analyses takes one folder; --metric, --against and --all-pairs take several.")

        blocks: list[Block]
        try:
            if len(outcomes) > 1:
                title, blocks = (
                    "Comparison",
                    [*comparison(entries_of(outcomes), metric, against or (), all_pairs)],
                )
            else:
                title, blocks = single.title_of(outcomes[0].summary), single.sweep_blocks(outcomes[0])
                if analyses:
                    from sweep.reports.analyses import all_blocks

                    with terminal.waiting("Running the model"):
                        blocks += all_blocks(outcomes[0])
                single.write_report(outcomes[0], blocks)
                terminal.messages.print(f"Wrote {Folder(outcomes[0].path).report}\n")
            if output:
                write_whole(output.expanduser(), formats.file_content(suffix, title, blocks))
        except OSError as error:
            raise InputError(
                f"Cannot write in {Path(error.filename or '').parent}: {error.strerror}."
            ) from error
        if kind == "terminal":
            formats.show(blocks, terminal.results)
        else:
            terminal.results.file.write(formats.FORMATS[kind](title, blocks))


if __name__ == "__main__":
    command.app_of(report)()

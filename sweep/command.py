"""What the commands share: options, streams and exit statuses. Light, so that `--help` is quick."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TextIO, TypeVar

import typer
from rich import progress as bars
from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner

from sweep.chatter import diverted_chatter
from sweep.credentials import without_credentials
from trainables.errors import InputError, SweepFailed

if TYPE_CHECKING:
    from pydantic import BaseModel

    from sweep.hardware import Share
    from sweep.summary import Summary

N = TypeVar("N", int, float)

Cpus = Annotated[str, typer.Option(metavar="auto|N", help="CPU cores for each trial.")]
Gpus = Annotated[
    str, typer.Option(metavar="auto|0.25", help="Share of a GPU for each trial; 0 uses the CPU.")
]
Address = Annotated[
    str,
    typer.Option(
        envvar="RAY_ADDRESS", metavar="local|auto|HOST:PORT", help="The Ray cluster to join, if not local."
    ),
]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1251. Default: detected.")]
Sheet = Annotated[str | None, typer.Option(metavar="NAME|N", help="The workbook's sheet to read.")]
DataDir = Annotated[
    Path | None,
    typer.Option(envvar="SWEEP_DATA_DIR", metavar="DIR", help="The tasks' files. Default: the Hub."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=V[,V...]", help="Fix or sweep a config key. Repeatable."),
]
Trials = Annotated[int | None, typer.Option(metavar="N", help="Optuna's trials for each seed. Default: 20.")]
TestRows = Annotated[int | None, typer.Option(metavar="N", help="Test on a fixed sample of this many rows.")]
Endpoint = Annotated[
    str | None, typer.Option(metavar="URL", help="For the space llm: an OpenAI-compatible server's address.")
]
Precision = Annotated[
    Literal["auto", "bf16", "fp16", "fp32"], typer.Option(help="auto is 16 bits where they are native.")
]
Graphs = Annotated[bool, typer.Option("--cuda-graphs", help="Replay training steps as CUDA graphs.")]
Json = Annotated[
    bool, typer.Option("--json", help="Print the summary as JSON, and all else to standard error.")
]


def app_of(*commands: Callable[..., None]) -> typer.Typer:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    for function in commands:
        app.command()(function)
    return app


@dataclass(frozen=True)
class Terminal:
    results: Console
    messages: Console
    log_to: Callable[[Path], None]
    as_json: bool

    @property
    def plan(self) -> Console:
        return self.messages if self.as_json else self.results

    def waiting(self, message: str) -> AbstractContextManager:
        """A spinner. Rich's own `status` would take the diverted streams back."""
        spinner = Spinner("dots", message)
        if not self.messages.is_terminal:
            return nullcontext()
        return Live(
            spinner, console=self.messages, transient=True, redirect_stdout=False, redirect_stderr=False
        )

    def print_json(self, content: "BaseModel") -> None:
        print(content.model_dump_json(indent=2), file=self.results.file)

    def print_summary(self, summary: "Summary") -> None:
        from sweep.display import show_summary

        if self.as_json:
            self.print_json(summary)
        else:
            show_summary(summary, self.results)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """As after `| head`. Rich's own would silence the diverted stream instead of this one."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())
        raise SystemExit(1)


def console(stream: TextIO, quiet: bool = False) -> Console:
    """Users' text is never read as markup, and paths and links are never broken across lines."""
    plain: dict[str, Any] = {"markup": False, "emoji": False, "highlight": False, "force_jupyter": False}
    return _Console(file=stream, soft_wrap=True, quiet=quiet, width=None if stream.isatty() else 200, **plain)


def progress_bar(text: str, console: Console) -> bars.Progress:
    """`text` is a format string that is given the `task`."""
    return bars.Progress(
        bars.SpinnerColumn(),
        bars.BarColumn(),
        bars.TextColumn(text),
        bars.TimeElapsedColumn(),
        bars.TextColumn("left"),
        bars.TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=3600,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not console.is_terminal,
    )


@contextmanager
def terminal(as_json: bool) -> Iterator[Terminal]:
    """Turns expected failures into one message and an exit status."""
    results, messages = console(sys.stdout), console(sys.stderr)
    try:
        with diverted_chatter() as log_to:
            yield Terminal(results, messages, log_to, as_json)
    except (InputError, SweepFailed) as error:
        messages.print(f"Error: {without_credentials(str(error))}", style="red")
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    except KeyboardInterrupt:
        messages.print("Stopped. Finished trials are kept: repeat the command to go on.")
        raise typer.Exit(130) from None


def integers(option: str, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(piece) for piece in text.split(",")]
    except ValueError:
        raise InputError(f"{option} takes whole numbers separated by commas, not '{text}'.") from None


def share(cpus: str, gpus: str, cuda_graphs: bool, precision: str = "auto") -> "Share":
    from sweep.hardware import Share

    return Share(
        cpus=_number_or_auto("--cpus-per-trial", cpus, int),
        gpus=_number_or_auto("--gpus-per-trial", gpus, float),
        precision=None if precision == "auto" else precision,
        cuda_graphs=cuda_graphs,
    )


def _number_or_auto(option: str, text: str, kind: type[N]) -> N | None:
    try:
        return None if text == "auto" else kind(text)
    except ValueError:
        raise InputError(
            f"{option} takes auto or a {'whole ' * (kind is int)}number, not '{text}'."
        ) from None

"""The progress bar, or a line for each finished run where there is no terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from sweep.command import progress_bar
from sweep.ledger import Record
from trainables.config import TrialConfig
from trainables.trial import Job, Report


class Progress:
    def __init__(self, metric: str | None, total: Callable[[], int], console: Console) -> None:
        """`total` is the most runs that the sweep can still come to. Several sweeps have no one `metric`."""
        self._console = console
        self._metric = metric
        self._total = total
        self._said: set[str] = set()
        self._finished: set[str] = set()
        self._under_way: dict[object, float] = {}
        self._best: float | None = None
        self._bar = progress_bar("{task.description}", console)
        self._task: bars.TaskID | None = None

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Runs reused before this do not count towards the speed."""
        self._task = self._bar.add_task(self._status(), total=self._total(), completed=len(self._finished))
        self._bar.start()
        try:
            yield
        finally:
            self._bar.live.stop()
            self._task = None

    def on_report(self, job: Job, report: Report) -> None:
        trial, steps = job.trial, job.last_step
        self.on_graphs(report.worker.get("cuda_graphs", "on"))
        if report.curve and steps:
            runs = 2 if job.keeps_best else 1  # a full final is its search trial too
            self._under_way[_run_of(trial.seed, trial.config, trial.train.fingerprint)] = (
                runs * report.curve[-1].step / steps
            )
            self._redraw()

    def on_graphs(self, state: str) -> None:
        if state != "on":
            self.say_once(f"CUDA graphs are {state}. Training goes on without them.")

    def on_record(self, record: Record) -> None:
        if record.key in self._finished:
            return
        self._finished.add(record.key)
        self._under_way.pop(_run_of(record.seed, record.config, record.provenance["train_rows"]), None)
        if record.status == "complete" and record.best.dev and self._metric:
            self._best = max(self._best or 0, record.best.dev[self._metric])
        self._redraw()
        if self._task is not None and (record.failed or not self._console.is_terminal):
            outcome = f"{record.status}: {record.reason}" if record.failed else record.status
            self._console.print(f"{self._status()}; seed {record.seed}, {record.stage} run {outcome}")

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._console.print(message)

    def _status(self) -> str:
        best = "" if self._best is None else f", best dev {self._metric} {self._best:.1%}"
        return f"{len(self._finished)}/{self._total()} runs{best}"

    def _redraw(self) -> None:
        if self._task is not None:
            completed = len(self._finished) + sum(self._under_way.values())
            self._bar.update(self._task, total=self._total(), completed=completed, description=self._status())


def _run_of(seed: int, config: TrialConfig, rows: str) -> object:
    """The same before and after a budget has cut the run short."""
    return seed, rows, config.model_copy(update={"stop_after": None})

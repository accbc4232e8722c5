"""From a request to its result, for the command and the Python API alike."""

from dataclasses import replace

from sweep.cluster import joined
from sweep.command import Terminal
from sweep.display import show_plan
from sweep.pipeline import Sweep
from sweep.plan import make_plan
from sweep.request import Request
from sweep.summary import Counts, Outline, Summary
from sweep.together import run_sweeps


def launch(request: Request, address: str, terminal: Terminal, started: float) -> Summary:
    with joined(address, terminal.messages.print) as cluster:
        with terminal.waiting("Getting the data and the model"):
            plan = make_plan(replace(request, cluster=cluster))
        show_plan(plan, terminal.plan)
        return run_one(Sweep(plan, started=started), terminal)


def run_one(sweep: Sweep, terminal: Terminal) -> Summary:
    return run_sweeps([sweep], terminal.messages, lambda: terminal.log_to(sweep.plan.folder.log))[0]


def rehearse(request: Request, address: str, terminal: Terminal) -> Outline:
    """A dry run."""
    with joined(address, terminal.messages.print) as cluster:
        plan = make_plan(replace(request, cluster=cluster), dry_run=True)
    show_plan(plan, terminal.plan)
    return Outline.of(plan, Counts(planned=plan.trials, reused=plan.reusable_trials()))

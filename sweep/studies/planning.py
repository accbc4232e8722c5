"""A study's sweeps, planned to share the machines."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from sweep.hardware import Machine
from sweep.plan import Plan, allocation_for, make_plan
from sweep.studies.definition import Cell
from trainables.errors import InputError
from trainables.rows import digest


class Cost(BaseModel, frozen=True):
    sweeps: int
    trials: int
    updates: int  # the most that those can take
    finals: int
    reused: int | None  # trials that the ledgers hold; None if only running would tell

    @classmethod
    def of(cls, plans: Sequence[Plan]) -> "Cost":
        reused = [plan.reusable_trials() for plan in plans]
        return cls(
            sweeps=len(plans),
            trials=sum(plan.trials for plan in plans),
            updates=round(sum(plan.trials * plan.updates_per_trial for plan in plans)),
            finals=sum(len(plan.grids) for plan in plans),
            reused=None if None in reused else sum(filter(None, reused)),
        )


def plan_cells(cells: Sequence[Cell], home: Path, dry_run: bool) -> list[Plan]:
    """Studies that ask for the same sweep find it in the same folder."""
    plans = []
    for cell in cells:
        request = cell.request
        ways = repr(
            [sorted(request.settings.items()), request.seeds, request.search, request.trials, request.exports]
        )
        try:
            plans.append(
                make_plan(
                    replace(request, home=home, variant=digest(ways)[:6]),
                    dry_run=dry_run,
                    may_lack_data=dry_run,
                )
            )
        except InputError as error:
            raise InputError(f"{cell.name} on {request.task}: {error}") from error
    if len({plan.folder.path for plan in plans}) < len(plans):
        raise InputError("Two of the study's methods or tasks come to the same sweep. Leave one out.")
    for key in {key for cell in cells for key in cell.request.may_be_idle}:
        if all(key not in plan.grid.axes or plan.grid.inert([key]) for plan in plans):
            raise InputError(f"{key} would have no effect on any of the study's sweeps. Leave it out.")

    by_model = defaultdict(list)
    for place, plan in enumerate(plans):
        by_model[plan.checkpoint].append(place)
    for checkpoint, places in by_model.items():
        nodes, own = cells[0].request.cluster or [Machine.detect()], [plans[place] for place in places]
        work = [(plan.strategy, plan.grids, plan.splits) for plan in own]
        shared = allocation_for(nodes, own[0].allocation.asked, checkpoint, work)
        # As if asked for: a seed's last run has no idle cores to take while other sweeps go on.
        shared = replace(shared, asked=shared.asked.model_copy(update={"cpus": shared.cpus}))
        for place in places:
            plans[place] = replace(plans[place], allocation=shared)
    return plans

"""One seed's way from search to test: the only place where a seed's job is given test texts."""

import math
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from sweep.budget import TIMING_UPDATES, Budget
from sweep.choice import FEWEST_REFIT_UPDATES, growth, refit_config
from sweep.export import Exporter
from sweep.ledger import Record, winner_of
from sweep.plan import Plan
from trainables.config import TrialConfig
from trainables.trial import Job

Flow = Generator[list[Job], list[Record], None]


class _OutOfTime(Exception):
    pass


@dataclass
class SeedRun:
    plan: Plan
    seed: int
    exporter: Exporter
    budget: Budget | None = None
    trials: list[Record] = field(default_factory=list)
    finals: list[Record] = field(default_factory=list)
    searched: bool = False
    finished: bool = False
    _timing: Record | None = None  # under a budget, the short run that times the machine. It is not a trial.

    @property
    def winner(self) -> Record | None:
        return winner_of(self.trials)

    @property
    def most_runs(self) -> int:
        plan = self.plan
        trials = len(self.trials) if self.searched else plan.strategy.trials_per_seed(plan.grids[self.seed])
        return trials + plan.tests * (1 + len(plan.repeats)) + bool(self.budget)

    def flow(self, everyone: Sequence["SeedRun"]) -> Flow:
        """Yields rounds of jobs, and is sent their records. The last seed to finish sees to the model."""
        yield from self._search()
        self.searched = True
        if (winner := self.winner) and self.plan.tests:
            repeats = (self._repeat(winner, seed) for seed in self.plan.repeats)
            self.finals = yield [self._final_of(winner), *repeats]
        self.finished = bool(winner) and not any(final.failed for final in self.finals)
        if all(run.finished for run in everyone) and self.plan.exports:
            yield from self.exporter.flow()

    def _search(self) -> Flow:
        plan, grid = self.plan, self.plan.grids[self.seed]
        search = plan.strategy.start(grid, self.seed)
        configs = next(search)
        if self.budget:
            updates = min(TIMING_UPDATES, configs[0].stop_after or TIMING_UPDATES)
            [self._timing] = yield [
                self._job(configs[0].model_copy(update={"stop_after": updates}).canonical())
            ]
        elif grid.size == 1 and plan.tests and not plan.inputs.splits[self.seed].refits:
            job = self._tested(self._job(configs[0]))
            job = replace(job, threads=self._threads_of_last_run, ships=self.exporter.may_keep(None))
            if job.trial.key not in plan.folder.ledger:
                yield [job]  # with nothing to choose, this one run answers both the search and the test

        with suppress(StopIteration, _OutOfTime):
            while True:
                configs = search.send((yield from self._round(configs)))

    def _round(self, configs: list[TrialConfig]) -> Generator[list[Job], list[Record], list[Record]]:
        rival = self.winner if self.plan.strategy.search == "auto" else None
        jobs = [replace(self._job(config), rival=rival.curve if rival else ()) for config in configs]
        before = len(self.trials)
        if not (self.budget and self._timing):
            self.trials += yield jobs
            return self.trials[before:]
        split, tests = self.plan.inputs.splits[self.seed], self.plan.tests
        for job in jobs:
            if (seconds := self.budget.seconds_for_next(self._timing, self.trials, split, tests)) is None:
                raise _OutOfTime
            self.trials += yield [replace(job, seconds=seconds)]
        return self.trials[before:]

    def _job(self, config: TrialConfig) -> Job:
        return Job(self.plan.inputs.trial(self.seed, config), self.plan.allocation.cpus)

    def _final_of(self, winner: Record) -> Job:
        inputs, updates = self.plan.inputs, winner.best.step
        if not (split := inputs.splits[self.seed]).refits:
            job = replace(self._job(winner.config), threads=self.plan.threads_to_repeat(winner))
            return self._tested(replace(job, stop_at=updates, ships=self.exporter.may_keep(winner)))
        rows = split.train + split.dev
        config = refit_config([winner], len(split.train), len(rows))
        trial = inputs.refit(self.seed, config, rows)
        return self._tested(Job(trial, self.plan.allocation.cpus, stop_at=config.last_step(len(rows))))

    def _repeat(self, winner: Record, seed: int) -> Job:
        """The winner's config and updates, from another seed."""
        trial = self.plan.inputs.trial(seed, winner.config.ending_at(winner.best.step))
        return self._tested(Job(trial, self.plan.allocation.cpus, stop_at=winner.best.step))

    def _tested(self, job: Job) -> Job:
        texts = self.plan.inputs.splits[job.trial.seed].test.texts
        return replace(job, test_texts=texts, test_threads=self._threads_of_last_run)

    @property
    def _threads_of_last_run(self) -> int:
        """By the seed's place, not by what is idle at the time, which would make a score depend on timing."""
        seeds, allocation = list(self.plan.grids), self.plan.allocation
        if self.plan.repeats or self.budget:  # then the last seed need not be the last to run
            return allocation.cpus
        return allocation.threads_of_last_run(seeds.index(self.seed), len(seeds))


def budget_of(plan: Plan, started: float, baseline_rows: int) -> Budget | None:
    """With what it has to set aside for the runs that follow a search."""
    if not plan.strategy.budget:
        return None
    workers = plan.allocation.at_once(plan.allocation.gpu_shares()[-1])
    split, waves = plan.split, math.ceil((1 + len(plan.repeats)) / workers)
    budget = Budget(plan.strategy.budget, started, len(plan.grids), workers, plan.strategy.elastic)
    budget.test_runs, budget.other_rows = waves, baseline_rows
    budget.replays = waves * growth(len(split.train), len(split.train) + split.refits * len(split.dev))
    if plan.own and plan.exports:
        budget.refit = growth(len(split.train), len(rows := plan.own.all_rows))
        budget.refit_updates = min(FEWEST_REFIT_UPDATES, plan.grid.points[0].last_step(len(rows)))
        budget.other_rows += len(plan.own.rows("test"))
    return budget

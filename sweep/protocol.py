"""One seed's way from search to test: the only place where a job is given test texts."""

from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from sweep.budget import TIMING_UPDATES, Budget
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
    budget: Budget | None = None
    trials: list[Record] = field(default_factory=list)
    final: Record | None = None
    searched: bool = False
    _timing: Record | None = None  # under a budget, the short run that times the machine. It is not a trial.

    @property
    def winner(self) -> Record | None:
        return winner_of(self.trials)

    @property
    def most_runs(self) -> int:
        plan = self.plan
        trials = len(self.trials) if self.searched else plan.strategy.trials_per_seed(plan.grids[self.seed])
        return trials + (not plan.search_only) + bool(self.budget)

    def flow(self) -> Flow:
        """Yields rounds of jobs, and is sent their records."""
        plan, grid = self.plan, self.plan.grids[self.seed]
        search = plan.strategy.start(grid, self.seed)
        configs = next(search)
        if self.budget:
            updates = min(TIMING_UPDATES, configs[0].stop_after or TIMING_UPDATES)
            [self._timing] = yield [
                self._job(configs[0].model_copy(update={"stop_after": updates}).canonical())
            ]
        elif grid.size == 1 and not plan.search_only:
            job = replace(self._final(configs[0]), threads=self._threads_of_last_run)
            if job.trial.key not in plan.folder.ledger:
                yield [job]  # with nothing to choose, this one run answers both of the rounds below

        with suppress(StopIteration, _OutOfTime):
            while True:
                configs = search.send((yield from self._round(configs)))
        self.searched = True

        if (winner := self.winner) and not plan.search_only:
            # Sums round differently on another number of threads.
            threads = min(int(winner.provenance["threads"]), plan.allocation.most_cpus)
            [self.final] = yield [
                replace(self._final(winner.config), threads=threads, stop_at=winner.best.step)
            ]

    def _round(self, configs: list[TrialConfig]) -> Generator[list[Job], list[Record], list[Record]]:
        rival = self.winner if self.plan.strategy.search == "auto" else None
        jobs = [replace(self._job(config), rival=rival.curve if rival else ()) for config in configs]
        before = len(self.trials)
        if not (self.budget and self._timing):
            self.trials += yield jobs
            return self.trials[before:]
        split, tests = self.plan.inputs.splits[self.seed], not self.plan.search_only
        for job in jobs:
            if (seconds := self.budget.seconds_for_next(self._timing, self.trials, split, tests)) is None:
                raise _OutOfTime
            self.trials += yield [replace(job, seconds=seconds)]
        return self.trials[before:]

    def _job(self, config: TrialConfig) -> Job:
        return Job(self.plan.inputs.trial(self.seed, config), self.plan.allocation.cpus)

    def _final(self, config: TrialConfig) -> Job:
        texts = self.plan.inputs.splits[self.seed].test.texts
        return replace(self._job(config), test_texts=texts, test_threads=self._threads_of_last_run)

    @property
    def _threads_of_last_run(self) -> int:
        """By the seed's place, not by what is idle at the time, which would make a score depend on timing."""
        seeds = list(self.plan.grids)
        return self.plan.allocation.threads_of_last_run(seeds.index(self.seed), len(seeds))

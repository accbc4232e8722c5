"""One seed's way from search to test: the only place where a job is given test texts."""

from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field

from sweep.ledger import Record, winner_of
from sweep.plan import Plan
from trainables.config import TrialConfig
from trainables.trial import Job

Flow = Generator[list[Job], list[Record], None]


@dataclass
class SeedRun:
    plan: Plan
    seed: int
    trials: list[Record] = field(default_factory=list)
    final: Record | None = None

    @property
    def winner(self) -> Record | None:
        return winner_of(self.trials)

    def flow(self) -> Flow:
        """Yields rounds of jobs, and is sent their records."""
        plan, grid = self.plan, self.plan.grids[self.seed]
        if grid.size == 1 and not plan.search_only:
            job = self._job(grid.points[0], final=True)
            if job.trial.key not in plan.folder.ledger:
                yield [job]  # with nothing to choose, this one run answers both of the rounds below

        search = plan.strategy.start(grid, self.seed)
        configs = next(search)
        with suppress(StopIteration):
            while True:
                records = yield [self._job(config) for config in configs]
                self.trials += records
                configs = search.send(records)

        if (winner := self.winner) and not plan.search_only:
            [self.final] = yield [self._job(winner.config, final=True, repeat=winner)]

    def _job(self, config: TrialConfig, *, final: bool = False, repeat: Record | None = None) -> Job:
        inputs, allocation = self.plan.inputs, self.plan.allocation
        threads = allocation.cpus
        if repeat:  # sums round differently on another number of threads
            threads = min(int(repeat.provenance["threads"]), allocation.machine.cpus)
        return Job(
            inputs.trial(self.seed, config),
            threads,
            test_texts=inputs.splits[self.seed].test.texts if final else None,
            stop_at=repeat.best.step if repeat else None,
        )

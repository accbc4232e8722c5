"""The jobs that are ready to run, fed by every seed's flow as its earlier jobs finish."""

import heapq
from dataclasses import dataclass
from itertools import count
from typing import Any

from sweep.ledger import Record
from sweep.memory import trial_tokens
from sweep.protocol import Flow
from sweep.recorder import Recorder
from trainables.trial import Job


@dataclass(frozen=True)
class Ticket:
    job: Job
    flow: Flow
    recorder: Recorder
    round: list[Record | None]  # shared by the tickets of one round
    place: int


class Backlog:
    """Seeds never wait for each other, and a job that its recorder can answer never reaches a worker."""

    def __init__(self) -> None:
        self._ready: list[tuple[bool, float, int, Ticket]] = []  # a heap
        self._arrivals = count()
        self._unfinished = 0

    def add(self, flow: Flow, recorder: Recorder) -> None:
        self._advance(flow, recorder, None)

    @property
    def finished(self) -> bool:
        return not self._unfinished

    def take(self) -> Ticket | None:
        """Search trials first, since final runs wait for them; then the longest, so that none straggles."""
        return heapq.heappop(self._ready)[-1] if self._ready else None

    def put(self, ticket: Ticket) -> None:
        job, trial = ticket.job, ticket.job.trial
        tokens = trial_tokens(trial.config, trial.train, job.last_step)
        # Final runs keep their order, by which they have been given their threads.
        heapq.heappush(
            self._ready, (job.is_final, 0 if job.is_final else -tokens, next(self._arrivals), ticket)
        )

    def finish(self, ticket: Ticket, record: Record) -> None:
        ticket.round[ticket.place] = record
        self._unfinished -= 1
        if all(ticket.round):
            self._advance(ticket.flow, ticket.recorder, ticket.round)

    def _advance(self, flow: Flow, recorder: Recorder, records: Any) -> None:
        while records is None or all(records):
            try:
                jobs = flow.send(records)
            except StopIteration:
                return
            records = [recorder.look_up(job) for job in jobs]
        for place, job in enumerate(jobs):
            if not records[place]:
                self.put(Ticket(job, flow, recorder, records, place))
                self._unfinished += 1

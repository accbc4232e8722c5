"""The jobs that are ready to run, fed by every seed's flow as its earlier jobs finish."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from sweep.ledger import Record
from sweep.protocol import Flow
from trainables.trial import Job


@dataclass(frozen=True)
class Ticket:
    job: Job
    flow: Flow
    round: list[Record | None]  # shared by the tickets of one round
    place: int


class Backlog:
    """Seeds never wait for each other, and a job that `look_up` can answer never reaches a worker."""

    def __init__(self, flows: Iterable[Flow], look_up: Callable[[Job], Record | None]) -> None:
        self.ready: deque[Ticket] = deque()
        self._look_up = look_up
        self._unfinished = 0
        for flow in flows:
            self._advance(flow, None)

    @property
    def finished(self) -> bool:
        return not self._unfinished

    def finish(self, ticket: Ticket, record: Record) -> None:
        ticket.round[ticket.place] = record
        self._unfinished -= 1
        if all(ticket.round):
            self._advance(ticket.flow, ticket.round)

    def _advance(self, flow: Flow, records: Any) -> None:
        while records is None or all(records):
            try:
                jobs = flow.send(records)
            except StopIteration:
                return
            records = [self._look_up(job) for job in jobs]
        tickets = [Ticket(job, flow, records, i) for i, job in enumerate(jobs) if not records[i]]
        self.ready += tickets
        self._unfinished += len(tickets)

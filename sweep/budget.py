"""`--budget`: the time that is left, shared equally among the seeds."""

import re
import time
from dataclasses import dataclass, field

from sweep.data.draw import Split
from sweep.ledger import Record, winner_of
from trainables.errors import InputError, SweepFailed
from trainables.sampling import SAMPLE_ROWS

_UNITS = {"h": 3600, "m": 60, "s": 1}
# Seconds set aside for starting, unless that takes longer. Being fixed, it lets a repeated command retrace.
_STARTING, _RAY_STARTING, _CLOSING = 30, 15, 5
_SAFETY = 0.9  # a run's time varies, and each has some overhead
_SHORTEST = 60
_ASSURED_UPDATES = 60
TIMING_UPDATES = 3


def parse_budget(text: str) -> float:
    """Seconds, from a text such as 90s, 10m or 1h30m."""
    part = r"\s*(\d+(?:\.\d+)?)\s*([hms])(?:ours?|in(?:ute)?s?|ec(?:ond)?s?)?\s*"
    if not re.fullmatch(f"(?:{part})+", text.lower()):
        raise InputError(f"--budget takes a time with its unit, such as 90s, 10m or 1h30m, not '{text}'.")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(part, text.lower()))
    if seconds < _SHORTEST:
        raise InputError(f"--budget must be at least {_SHORTEST} s: starting the workers takes much of that.")
    return seconds


def default_budget(on_gpu: bool) -> float:
    return 180 if on_gpu else 300


@dataclass
class Budget:
    """Each seed runs one job at a time, so its allowance is the sum of its runs' seconds."""

    seconds: float
    started: float  # by time.time()
    seeds: int
    workers: int
    elastic: bool = False  # then each seed's first trial gets enough updates, however long they take
    # What follows a seed's search, in multiples of its winner's training and of its test rows.
    replays: float = 1
    test_runs: float = 1
    # The same for the refit that follows all seeds.
    refit: float = 0
    refit_updates: int = 0  # that it takes in any case
    other_rows: int = 0  # that it and the zero-shot run predict
    _begun: bool = field(default=False, init=False)
    _usable: float | None = field(default=None, init=False)

    def seconds_for_next(
        self, timing: Record, searched: list[Record], split: Split, tests: bool
    ) -> float | None:
        """How long a seed's next trial may train, or None if that would not be worth starting.

        Whichever trial wins is trained again up to its best update, and then predicts the test rows.
        """
        per_update, per_row = (
            _quickest([timing, *searched], f"seconds_per_{unit}") for unit in ("update", "row")
        )
        # Resetting, a last update and its evaluation. Some configs first read the training rows too.
        readings = bool(timing.config.class_means) + bool(timing.config.search_label_words)
        rows = len(split.dev) + readings * min(len(split.train), SAMPLE_ROWS)
        overhead = 2 * per_update + rows * per_row
        # For the timing trial, and for testing.
        reserved = 2 * overhead + tests * self.test_runs * len(split.test) * per_row
        reserved += (self.other_rows * per_row + self.refit_updates * per_update) / self._turns
        usable = self._usable_seconds(timing)
        left = _SAFETY * usable / self._turns - reserved - sum(record.seconds for record in searched)
        winner, replays = winner_of(searched), tests * self.replays + self.refit / self._turns
        replay = replays * (winner.seconds_to_best + overhead) if winner else 0
        seconds = min(left / (1 + replays), left - replay) - overhead
        if self.elastic and not searched:
            return max(seconds, _ASSURED_UPDATES * per_update + overhead)
        if searched:
            return seconds if seconds >= overhead else None
        if seconds >= 0 or self._begun:  # one seed's slow timing run must not undo the others' work
            self._begun = True
            return max(seconds, 0)
        needed = (reserved + 2 * (1 + replays) * overhead) * self._turns / _SAFETY + self.seconds - usable
        raise SweepFailed(
            f"--budget is too short: a few updates and a test for each seed take about {needed:.0f} s. "
            "Raise it, or use a smaller model or fewer seeds."
        )

    def _usable_seconds(self, timing: Record) -> float:
        """Fixed when the first seed asks, so that all get the same."""
        if self._usable is None:
            ray_is_up = timing.finished_at >= self.started  # otherwise the ledger has answered
            spent = time.time() - self.started + (0 if ray_is_up else _RAY_STARTING)
            self._usable = self.seconds - max(spent, min(_STARTING, self.seconds / 3)) - _CLOSING
        return self._usable

    @property
    def _turns(self) -> float:
        """How many allowances may pass before the last seed ends, by Graham's bound for list scheduling."""
        return 1 if self.workers >= self.seeds else (self.seeds + self.workers - 1) / self.workers


def _quickest(trials: list[Record], name: str) -> float:
    """The first trial of a worker also pays for warming it up."""
    return min((float(record.provenance[name]) for record in trials if name in record.provenance), default=0)

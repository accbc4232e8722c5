"""The record of every finished run: one file each, named by a hash of all that decides its result."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Literal

from trainables import storage
from trainables.config import TrialConfig
from trainables.ranking import Evaluation, best_evaluation, merit


class Record(storage.Stored, frozen=True):
    key: str
    stage: Literal["search", "final", "export", "baseline"]  # the last two are kept apart from the others
    # Pruned: ended by a scheduler. Diverged: the loss was not finite. Crashed: the worker raised or died.
    status: Literal["complete", "pruned", "diverged", "crashed"]
    reason: str | None = None
    seed: int
    config: TrialConfig
    curve: tuple[Evaluation, ...] = ()
    label_words: tuple[str, ...] | None = None  # if they were searched for
    dev_logits: list[list[float]] | None = None  # at the best evaluation, for own rows
    test: dict[str, float] | None = None
    test_probabilities: list[list[float | None]] | None = None  # None where an answer was not parsed
    unparsed_replies: tuple[str, ...] = ()
    seconds: float = 0.0
    finished_at: float
    provenance: dict[str, str]  # fingerprints, model revision, precision, device and versions

    @property
    def failed(self) -> bool:
        return self.status in ("diverged", "crashed")

    @property
    def out_of_time(self) -> bool:
        return self.status == "complete" and self.reason is not None

    @property
    def best(self) -> Evaluation:
        return best_evaluation(self.curve, self.config.metric)

    @property
    def seconds_to_best(self) -> float:
        return 0 if self.failed else self.seconds * self.best.step / max(self.curve[-1].step, 1)

    @property
    def merit(self) -> float:
        return merit(self.best.dev, self.config.metric)


def winner_of(records: list[Record]) -> Record | None:
    """Only a complete trial can win. The key breaks a full tie, whatever order the trials finished in."""
    complete = [record for record in records if record.status == "complete"]
    return max(complete, key=lambda record: (record.merit, record.key), default=None)


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __contains__(self, key: str) -> bool:
        return self._path(key).exists()

    def get(self, key: str) -> Record | None:
        return storage.load(Record, self._path(key)) if key in self else None

    def keys(self) -> set[str]:
        return {path.stem for path in self._folder.glob("*.json")}

    def mend(self) -> list[Record]:
        """All records. One that a power cut or a broken copy has damaged is set aside, and so runs again."""
        records = []
        for path in map(self._path, self.keys()):
            try:
                records.append(storage.load(Record, path))
            except storage.Damaged:
                logging.getLogger(__name__).warning("%s is damaged, and was set aside.", path)
                path.replace(path.with_suffix(".damaged"))
        return sorted(records, key=lambda record: record.finished_at)

    def latest(self) -> Record | None:
        paths = sorted(map(self._path, self.keys()), key=lambda path: path.stat().st_mtime, reverse=True)
        for path in paths:
            with suppress(storage.Damaged):
                return storage.load(Record, path)
        return None

    def add(self, record: Record, key: str | None = None) -> None:
        self._folder.mkdir(exist_ok=True)
        storage.save(record, self._path(key or record.key), indent=None)

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.json"

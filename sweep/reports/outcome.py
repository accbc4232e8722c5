"""A finished sweep, as its folder has it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from sweep.ledger import Ledger, Record
from sweep.summary import Summary
from trainables import storage
from trainables.errors import InputError, first_line
from trainables.template import TEXT_SLOTS

_PROBABILITY = "probability_"


@dataclass(frozen=True)
class Tested:
    """One seed's test rows. The arrays are [rows, classes]."""

    texts: list[tuple[str, ...]]
    truth: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray


@dataclass(frozen=True)
class Outcome:
    path: Path
    summary: Summary

    @classmethod
    def load(cls, folder: Path) -> "Outcome":
        path = folder.expanduser().resolve()
        if not (path / "summary.json").is_file():
            raise InputError(f"{path} holds no finished sweep: it has no summary.json.")
        return cls(path, storage.load(Summary, path / "summary.json"))

    @cached_property
    def trials(self) -> list[dict[str, Any]]:
        columns = self._columns("trials")
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    @cached_property
    def winners(self) -> dict[int, Record]:
        """By seed, as far as the ledger has them."""
        home = self.path.parents[1] if self.path.parent.name == "earlier" else self.path
        records = (Ledger(home / "ledger").get(trial["key"]) for trial in self.trials if trial["winner"])
        return {record.seed: record for record in records if record}

    @property
    def labels(self) -> list[str]:
        return [
            name.removeprefix(_PROBABILITY) for name in self._predictions if name.startswith(_PROBABILITY)
        ]

    @property
    def multilabel(self) -> bool:
        return isinstance(self._predictions["label"][0], list)

    @cached_property
    def tested(self) -> dict[int, Tested]:
        """By seed. Empty if the sweep has not been tested."""
        if not self.summary.test:
            return {}
        columns, labels = self._predictions, self.labels
        texts = list(zip(*(columns[slot] for slot in TEXT_SLOTS if slot in columns), strict=True))
        truth, predicted = (_members(columns[name], labels) for name in ("label", "prediction"))
        probabilities = np.array([columns[_PROBABILITY + label] for label in labels], dtype=float).T
        rows_of = {
            seed.seed: np.flatnonzero(np.array(columns["seed"]) == seed.seed) for seed in self.summary.seeds
        }
        return {
            seed: Tested([texts[row] for row in rows], truth[rows], predicted[rows], probabilities[rows])
            for seed, rows in rows_of.items()
        }

    @cached_property
    def _predictions(self) -> dict[str, list[Any]]:
        return self._columns("predictions")

    def _columns(self, name: str) -> dict[str, list[Any]]:
        path = self.path / f"{name}.parquet"
        try:
            return pq.ParquetFile(path).read().to_pydict()
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot read {path}: {first_line(error)}. Repeat its sweep's command."
            ) from error


def _members(cells: list[Any], labels: list[str]) -> np.ndarray:
    numbers, members = {label: i for i, label in enumerate(labels)}, np.zeros((len(cells), len(labels)), bool)
    for row, cell in enumerate(cells):
        for label in [cell] if isinstance(cell, str) else cell or ():
            members[row, numbers[label]] = True
    return members

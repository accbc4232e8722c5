"""The classes that a user's training rows have, and their numbers."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from natsort import natsorted

from sweep.data.label_cells import Names, label_key
from sweep.tables.cells import is_number
from sweep.tables.table import Table
from trainables.errors import InputError
from trainables.rows import Label

MAX_CLASSES = 200


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    multilabel: bool

    @classmethod
    def of(cls, rows: Sequence[Names], spellings: Iterable[str], where: str) -> "Classes":
        labellings = {frozenset(map(label_key, names)) for names in set(rows)}
        keys = set[str]().union(*labellings)
        counts = Counter(spellings)
        commonest = {label_key(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
        multilabel = any(len(labelling) != 1 for labelling in labellings)
        classes = cls(tuple(commonest[key] for key in _in_natural_order(keys)), multilabel)
        if min(len(labellings), len(keys)) < 2:
            raise InputError(
                f"{where}: every usable row is labelled {classes._listed(3)}. Add rows of another class, "
                "or pass --label-column."
            )
        if not multilabel and len(rows) >= 5 and len(keys) > 0.8 * len(rows):
            raise InputError(
                f"{where}: nearly every row has a label of its own ({len(keys):,} in {len(rows):,} rows: "
                f"{classes._listed(3)}). Pass --label-column with a column of classes, or add rows to each."
            )
        if len(keys) > MAX_CLASSES:
            raise InputError(
                f"{where}: found {len(keys):,} classes, and the limit is {MAX_CLASSES}. Merge the rare ones, "
                "or pass --label-column with another column."
            )
        return classes

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {label_key(name): number for number, name in enumerate(self.names)}

    def label(self, names: Names, table: Table, row: int) -> Label:
        numbers = set()
        for name in names:
            if label_key(name) not in self._numbers:
                raise InputError(
                    f"{table.at(row)}: no training row has the label '{name[:80]}', only {self._listed(20)}. "
                    "Mend the label, or add training rows that have it."
                )
            numbers.add(self._numbers[label_key(name)])
        if self.multilabel:
            return tuple(sorted(numbers))
        if len(numbers) != 1:
            found = "several labels" if numbers else "no label"
            raise InputError(
                f"{table.at(row)}: this row has {found}, but each training row has one. Give it one, or add "
                "such rows to the training file."
            )
        return numbers.pop()

    def _listed(self, most: int) -> str:
        return ", ".join(f"'{name[:40]}'" for name in self.names[:most]) + ", ..." * (len(self.names) > most)


def _in_natural_order(keys: set[str]) -> list[str]:
    """Sorted plainly first, so that ties such as 1 and 01 always fall the same way."""
    if all(map(is_number, keys)):
        return sorted(sorted(keys), key=lambda key: float(key.replace(",", ".")))
    return natsorted(sorted(keys))

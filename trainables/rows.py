"""Labelled texts, and the hash that identifies anything in the ledger."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

Text = str | tuple[str, str]  # one text, or a pair
Label = int | tuple[int, ...]  # a class, or all the labels of a multilabel row


def digest(value: object) -> str:
    """A stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Rows:
    texts: tuple[Text, ...] = field(repr=False)
    labels: tuple[Label, ...] = field(repr=False)

    def __len__(self) -> int:
        return len(self.texts)

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(self.texts + other.texts, self.labels + other.labels)

    def take(self, indices: Iterable[int]) -> "Rows":
        chosen = list(indices)
        return Rows(tuple(self.texts[i] for i in chosen), tuple(self.labels[i] for i in chosen))

    @cached_property
    def fingerprint(self) -> str:
        return digest([self.texts, self.labels])


NO_ROWS = Rows((), ())


def sides(text: Text) -> tuple[str, ...]:
    return (text,) if isinstance(text, str) else text


def is_multilabel(labels: Sequence[Label]) -> bool:
    return isinstance(labels[0], tuple)


def membership(labels: Sequence[Label], classes: int) -> np.ndarray:
    """[rows, classes]: whether each row has each label."""
    members = np.zeros((len(labels), classes), dtype=bool)
    for row, label in enumerate(labels):
        members[row, list(label) if isinstance(label, tuple) else label] = True
    return members


def rarest_labels(members: np.ndarray) -> np.ndarray:
    """The class that each row counts towards when classes are balanced: the rarest that it has."""
    return np.where(members, members.sum(0), np.inf).argmin(1)

"""Turning a source's own words for its labels into a task's label numbers."""

from collections.abc import Sequence

from trainables.errors import InputError
from trainables.rows import Label


def label_of(written: str | list[str], names: Sequence[str], where: str) -> Label:
    """`names` are the source's, in the task's label order. A list is a multilabel row's."""
    for name in written if isinstance(written, list) else [written]:
        if name not in names:
            raise InputError(f"{where}: the label '{name}' is not one of {', '.join(names)}.")
    return tuple(sorted(map(names.index, written))) if isinstance(written, list) else names.index(written)


def numbered(count: int) -> tuple[str, ...]:
    return tuple(str(label) for label in range(count))

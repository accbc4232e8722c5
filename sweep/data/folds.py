"""How a user's own rows become each seed's train, dev and test rows."""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import Literal

from sweep.data.draw import Shots, Split, classes_of, comparable, deal, grouped, shuffled
from sweep.data.labelled import Labelled
from trainables.errors import InputError
from trainables.rows import NO_ROWS, Rows

# folds: every row is held out once. seeds: each searches for itself. one_search: its winner runs on every
# seed. no_estimate: the rows are too few to hold any out.
Protocol = Literal["folds", "seeds", "one_search", "no_estimate"]

FOLDS = 5
FEWEST_ROWS, FEWEST_OF_A_CLASS = 20, 3  # for an estimate; the second is of the median class
_MOST_DEV_ROWS = 200  # more would only slow each evaluation


def protocol_of(labelled: Labelled, shots: Shots) -> Protocol:
    parts, train = labelled.parts, labelled.parts["train"].rows
    if shots:
        return "seeds"
    if "test" in parts:
        return "one_search" if "dev" in parts else "seeds"
    sizes = Counter(classes_of(train, len(labelled.labels))).values()
    return "folds" if len(train) >= FEWEST_ROWS and median(sizes) >= FEWEST_OF_A_CLASS else "no_estimate"


def own_splits(labelled: Labelled, shots: Shots, seeds: Sequence[int]) -> dict[int, Split]:
    given = {name: part.rows for name, part in labelled.parts.items()}
    pool = by_text(given["train"])
    dev, test, protocol = given.get("dev"), given.get("test"), protocol_of(labelled, shots)
    if shots:
        return {seed: _drawn(pool, labelled.labels, shots, seed, dev, test) for seed in seeds}
    if dev and protocol != "folds":
        return dict.fromkeys(seeds if test else seeds[:1], Split(pool, dev, test or NO_ROWS))

    classes = classes_of(pool, len(labelled.labels))
    folds = _stratified(classes, max(FOLDS, len(seeds)))
    splits = {}
    for place, seed in enumerate(seeds):
        held_out = set(folds[place] if protocol == "folds" else ())
        rest = [row for row in range(len(pool)) if row not in held_out]
        spared = set() if dev else _spared(folds[(place + 1) % len(folds)], rest, classes)
        if (dev or spared) and (held_out or protocol != "folds"):
            splits[seed] = Split(
                pool.take(row for row in rest if row not in spared),
                dev or pool.take(sorted(spared)),
                test or pool.take(sorted(held_out)),
                refits=not dev,
            )
    if protocol == "folds" and len(splits) < len(seeds):
        raise InputError(f"{len(pool)} rows are too few for a fold for each of {len(seeds)} seeds.")
    if not splits:
        raise InputError(
            "No row can be spared to compare methods on. Label at least two texts of a class, or pass --dev."
        )
    return splits


def by_text(rows: Rows) -> Rows:
    """So that sorting a spreadsheet changes no result."""
    return rows.take(sorted(range(len(rows)), key=lambda row: comparable(rows.texts[row])))


def _stratified(classes: Sequence[int], count: int) -> list[list[int]]:
    """Dealt like cards, class after class. No seed decides this, so that every sweep has the same folds."""
    groups = grouped(classes, shuffled(len(classes), 0))
    dealt = [row for label in sorted(groups, key=str) for row in groups[label]]
    return [dealt[start::count] for start in range(count)]


def _spared(fold: list[int], rest: list[int], classes: Sequence[int]) -> set[int]:
    """The rows of `fold` that become dev rows: never the last of its class, which training needs more."""
    left, spared = Counter(classes[row] for row in rest), set()
    for row in fold[:: -(-len(fold) // _MOST_DEV_ROWS) or 1]:
        if left[classes[row]] > 1:
            left[classes[row]] -= 1
            spared.add(row)
    return spared


def _drawn(
    pool: Rows, labels: Sequence[str], shots: Sequence[int], seed: int, dev: Rows | None, test: Rows | None
) -> Split:
    parts = deal(pool, labels, [shots] if dev else [shots, shots], shuffled(len(pool), seed), None)
    drawn = {row for part in parts for row in part}
    test = test or pool.take(row for row in range(len(pool)) if row not in drawn)
    if not test:
        raise InputError(f"The draw takes all {len(pool)} rows, leaving none to test. Lower --shots.")
    return Split(pool.take(parts[0]), dev or pool.take(parts[1]), test)

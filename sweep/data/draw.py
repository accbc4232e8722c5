"""How a seed's train, dev and test rows are drawn from a corpus. No draw puts a text in two of them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sweep.data.files import Corpus
from trainables.errors import InputError
from trainables.rows import NO_ROWS, Rows, Text, digest, membership, rarest_labels, sides

Shots = Sequence[int] | None  # training rows of each class; None keeps the classes' proportions

_RAFT_DEV_PER_CLASS = 50
TOPIC_TRAIN, _TOPIC_DEV, _TOPIC_TEST = 100, 100, 385


@dataclass(frozen=True)
class Split:
    train: Rows
    dev: Rows
    test: Rows
    refits: bool = False  # whether the winner learns the dev rows too before it is tested
    unlabelled: tuple[Text, ...] = ()

    @property
    def repeated_texts(self) -> set[tuple[str, ...]]:
        """Test texts that train or dev holds too, as a few of LM-BFF's published splits do."""
        return {*map(comparable, self.train.texts + self.dev.texts)} & {*map(comparable, self.test.texts)}


def comparable(text: Text) -> tuple[str, ...]:
    """Texts that differ only in case or spacing count as the same."""
    return tuple(" ".join(side.casefold().split()) for side in sides(text))


def classes_of(rows: Rows, labels: int) -> list[int]:
    """A multilabel row counts towards its rarest label."""
    return rarest_labels(membership(rows.labels, labels)).tolist()


def shuffled(rows: int, seed: int) -> list[int]:
    """LM-BFF's shuffle."""
    return np.random.RandomState(seed).permutation(rows).tolist()


def fixed_sample(rows: Rows, count: int) -> Rows:
    """In their order. By a hash of the texts, so that seeds whose rows overlap keep much the same ones."""
    return rows.take(sorted(sorted(range(len(rows)), key=lambda row: digest(rows.texts[row]))[:count]))


def with_unlabelled(split: Split, pool: Rows, count: int) -> Split:
    """Texts of the pool that share no side with any row of the split. Their labels are never read."""
    taken = {
        side
        for rows in (split.train, split.dev, split.test)
        for text in rows.texts
        for side in comparable(text)
    }
    spare = pool.take(row for row, text in enumerate(pool.texts) if taken.isdisjoint(comparable(text)))
    texts = sorted(dict.fromkeys(spare.texts), key=digest)
    # A few strays, such as texts dropped for their disputed labels, are no corpus to learn from.
    return replace(split, unlabelled=tuple(texts[:count])) if len(texts) >= len(split.train) else split


def grouped(classes: Sequence[Hashable], order: Iterable[int]) -> dict[Hashable, list[int]]:
    """The rows of each class, the classes in order of first appearance."""
    groups = defaultdict(list)
    for index in order:
        groups[classes[index]].append(index)
    return groups


def k_shot(
    corpus: Corpus, labels: Sequence[str], shots: Shots, seed: int, keep_repeats: bool = False
) -> Split:
    """Of each class, the first rows train and the next as many are dev. The test rows are given.

    Only LM-BFF's published splits need `keep_repeats`.
    """
    assert shots
    pool, test = corpus["pool"], corpus["test"]
    taken = None if keep_repeats else {side for text in test.texts for side in comparable(text)}
    train, dev = deal(pool, labels, [shots, shots], shuffled(len(pool), seed), taken)
    return Split(pool.take(train), pool.take(dev), test)


def raft(corpus: Corpus, labels: Sequence[str], shots: Shots, seed: int) -> Split:
    """Balanced dev rows, drawn first so that they are the same at every imbalance. The rest is test."""
    assert shots
    pool = _distinct(corpus["pool"])
    dev, train = deal(
        pool, labels, [[_RAFT_DEV_PER_CLASS] * len(labels), shots], shuffled(len(pool), seed), None
    )
    return _with_the_rest(pool, train, dev, range(len(pool)))


def two_languages(corpus: Corpus, labels: Sequence[str], shots: Shots, seed: int) -> Split:
    """From a sample in which each language has half of the rows, as far as the second has enough."""
    rng, total = np.random.default_rng(seed), TOPIC_TRAIN + _TOPIC_DEV + _TOPIC_TEST
    first, second = (_distinct(rows) for rows in corpus.values())
    second = second.take(_proportional_order(second, rng)[: total // 2])
    order, share = _proportional_order(first, rng), total - len(second)
    return _topics(first.take(order[:share]) + second, first.take(order[share:]), labels, shots, seed)


def translations(corpus: Corpus, labels: Sequence[str], shots: Shots, seed: int) -> Split:
    """Each sentence is used in one of its two languages, so no split holds a translation of another's."""
    first, second = corpus.values()
    if first.labels != second.labels:
        raise InputError(
            f"The rows of {' and '.join(corpus)} should be translations of each other, in order."
        )
    order = np.random.default_rng(seed).permutation(len(first))
    return _topics(first.take(order[::2]) + second.take(order[1::2]), NO_ROWS, labels, shots, seed)


def _topics(sample: Rows, spare: Rows, labels: Sequence[str], shots: Shots, seed: int) -> Split:
    """Shots are dealt from the test rows last, so that those stay the same unless a class runs out."""
    pool, size = _distinct(sample + spare), len(_distinct(sample))
    order = _proportional_order(pool.take(range(min(size, len(pool)))), np.random.default_rng([seed, 1]))
    order += range(len(order), len(pool))
    start, end = TOPIC_TRAIN + _TOPIC_DEV, TOPIC_TRAIN + _TOPIC_DEV + _TOPIC_TEST
    head, test, tail = order[:start], order[start:end], order[end:]
    train, dev = head[:TOPIC_TRAIN], head[TOPIC_TRAIN:]
    if shots:
        train, dev = deal(pool, labels, [shots, shots], head + tail + test, None)
    return _with_the_rest(pool, train, dev, test + tail + head, _TOPIC_TEST)


def _with_the_rest(
    pool: Rows, train: list[int], dev: list[int], order: Iterable[int], most: int | None = None
) -> Split:
    used = {*train, *dev}
    test = [index for index in order if index not in used][:most]
    if not test:
        raise InputError(
            f"Train and dev take all {len(pool)} distinct rows, leaving none to test. Lower --shots."
        )
    return Split(pool.take(train), pool.take(dev), pool.take(test))


def deal(
    pool: Rows, labels: Sequence[str], counts: list[Sequence[int]], order: list[int], taken: set[str] | None
) -> list[list[int]]:
    """`counts[part][label]` rows for each part, passing over any with a text that is `taken` or dealt."""
    groups = grouped(classes_of(pool, len(labels)), order)
    parts: list[list[int]] = [[] for _ in counts]
    short = []
    for label in dict.fromkeys([*groups, *range(len(labels))]):
        assert isinstance(label, int)
        wanted, dealt = [part for part, count in enumerate(counts) for _ in range(count[label])], 0
        for index in groups.get(label, ()):
            if dealt == len(wanted):
                break
            if taken is not None:
                if not taken.isdisjoint(text := comparable(pool.texts[index])):
                    continue
                taken.update(text)
            parts[wanted[dealt]].append(index)
            dealt += 1
        if dealt < len(wanted):
            short.append(f"'{labels[label]}' needs {len(wanted)} and has {dealt}")
    if short:
        raise InputError(f"Too few rows to draw train and dev from: {'; '.join(short)}. Lower --shots.")
    return parts


def _distinct(rows: Rows) -> Rows:
    """The first row of each text. A text that comes with different labels is dropped altogether."""
    first: dict[tuple[str, ...], int] = {}
    disputed = set()
    for index, text in enumerate(map(comparable, rows.texts)):
        if rows.labels[first.setdefault(text, index)] != rows.labels[index]:
            disputed.add(text)
    return rows.take(index for text, index in first.items() if text not in disputed)


def _proportional_order(rows: Rows, rng: np.random.Generator) -> list[int]:
    """A shuffle in which every stretch holds the classes in about their overall proportions."""
    sizes, seen = Counter(rows.labels), Counter[Hashable]()
    progress = {}
    for index in rng.permutation(len(rows)).tolist():
        label = rows.labels[index]
        progress[index] = (seen[label] + rng.random()) / sizes[label]
        seen[label] += 1
    return sorted(progress, key=progress.__getitem__)

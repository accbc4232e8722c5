"""The names of columns, and those that text and label columns usually have."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from sweep.tables.cells import folded
from trainables.cleaning import text_of

Wanted = str | int | Sequence[str | int]  # columns, by name or by number from 1

# As `key` spells them. A name in the first set wins over one in the second.
TEXT_NAMES = (
    {"text", "texts"},
    {"body", "comment", "commenttext", "complaint", "content", "description", "document", "feedback"}
    | {"headline", "input", "message", "post", "query", "question", "review", "reviewtext", "sentence"}
    | {"sentence1", "ticket", "tweet", "tweettext", "utterance"},
)
LABEL_NAMES = (
    {"label", "labels", "goldlabel"},
    {"categories", "category", "class", "classes", "emotion", "intent", "labelname", "labeltext"}
    | {"polarity", "sentiment", "tag", "tags", "target", "topic", "topics"},
)
PAIR_NAMES = (
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("sentencea", "sentenceb"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("text", "textpair"),
    ("1string", "2string"),
)
_USUAL = {name for names in (*TEXT_NAMES, *LABEL_NAMES, *PAIR_NAMES) for name in names}


def names_of(wanted: Wanted) -> tuple[str, ...]:
    return tuple(map(str, [wanted] if isinstance(wanted, str | int) else wanted))


def key(name: str) -> str:
    """Without case, spaces, punctuation or the number that `distinct` gives to a repeat."""
    return re.sub(r" \(\d+\)$|[\W_]", "", folded(name)) or name


def known_names(wanted: Iterable[str]) -> set[str]:
    """The keys that mark a row as a header."""
    return _USUAL | {key(name) for name in wanted if not name.isdecimal()}


def is_made_up(name: str) -> bool:
    """By `distinct`, so it says nothing about a column of another table."""
    return re.fullmatch(r"column \d+", name) is not None


def distinct(header: Iterable[Any]) -> tuple[str, ...]:
    """A name of its own for each column, also where the header leaves one out or repeats it."""
    names: dict[str, None] = {}
    repeats = Counter[str]()
    for number, cell in enumerate(header, 1):
        name = written = text_of(cell) or f"column {number}"
        while name in names:
            repeats[written] += 1
            name = f"{written} ({repeats[written] + 1})"
        names[name] = None
    return tuple(names)

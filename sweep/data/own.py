"""A user's own rows as a task: its name, its prompt, and the words that stand for its labels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sweep.data.folds import by_text
from sweep.data.labelled import Labelled, Reading, Source, read_labelled
from sweep.data.tasks import Task
from trainables.rows import NO_ROWS, Rows, Text, is_multilabel, membership, sides

_TEMPLATE, _PAIR_TEMPLATE = "{text} [This is] {mask}[.]", "{text:bare}[?] {mask}[,] {text2:lower}"
_SEARCHED_WORDS = 5
# Words of a label's name that do not describe its texts.
_EMPTY_WORDS = {
    *("label", "class", "category", "cat", "group", "type", "cluster", "level"),
    *("yes", "no", "true", "false", "pos", "neg"),
}
# About a sixth of English prose, and not common in the languages nearest to it.
_ENGLISH_WORDS = {
    *("the", "and", "to", "it", "for", "with", "my", "you", "this", "that"),
    *("not", "have", "what", "are", "how", "from", "but", "can", "were", "very"),
}
_LEAST_ENGLISH = 0.03


@dataclass(frozen=True)
class OwnData:
    labelled: Labelled
    reading: Reading

    @classmethod
    def read(cls, sources: Mapping[str, Source], reading: Reading) -> "OwnData":
        return cls(read_labelled(sources, reading), reading)

    @cached_property
    def task(self) -> Task:
        labelled, train = self.labelled, self.labelled.parts["train"].rows
        pairs = len(labelled.text_columns) == 2
        # Between two texts stands a word like "Yes", whatever the labels are called.
        words = None if pairs else words_of(labelled.labels)
        origin = self.files["train"] or "dataframe"
        return Task(
            name=origin.removeprefix("hub:") if origin.startswith("hub:") else Path(origin).stem,
            about="",
            labels=labelled.labels,
            template=_PAIR_TEMPLATE if pairs else _TEMPLATE,
            label_words=words or tuple(map(str, range(len(labelled.labels)))),
            search_label_words=0 if words else _SEARCHED_WORDS,
            files=None,
            hub=None,
            shots=None,
            metric="macro_f1",
            max_length=256,
            multilabel=is_multilabel(train.labels),
            multilingual=not is_english(train.texts),
        )

    @property
    def files(self) -> dict[str, str | None]:
        """Where each part can be read again, which a DataFrame cannot."""
        parts = self.labelled.parts.items()
        return {name: None if part.origin == "a DataFrame" else part.origin for name, part in parts}

    @property
    def source(self) -> str:
        """A file keeps its sweep when it is edited. A DataFrame has only its rows to be known by."""
        return self.files["train"] or f"dataframe:{by_text(self.rows('train')).fingerprint[:12]}"

    @property
    def all_rows(self) -> Rows:
        """Those outside the test file."""
        return by_text(self.rows("train") + self.rows("dev"))

    @property
    def caution(self) -> str:
        """A misspelt label, or a footer, makes a class that no model can get right."""
        sizes = membership(self.rows("train").labels, len(self.task.labels)).sum(0)
        lone = [repr(label) for label, size in zip(self.task.labels, sizes, strict=True) if size == 1]
        if not lone:
            return ""
        return f"Only one row is labelled {' or '.join(lone)}: a slip? Macro F1 counts that as a class."

    def rows(self, part: str) -> Rows:
        return self.labelled.parts[part].rows if part in self.labelled.parts else NO_ROWS


def words_of(labels: Sequence[str]) -> tuple[str, ...] | None:
    """`lateDelivery` and `LATE_DELIVERY` become `late delivery`. None if some name says nothing."""
    phrases = []
    for label in labels:
        words = re.split(r"[\s_/.:|-]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).lower())
        letters = [re.sub(r"[\W\d]", "", word) for word in words]
        if not any(word not in _EMPTY_WORDS and len(word.encode()) > 1 for word in letters):
            return None
        phrases.append(" ".join(word for word in words if word and not word.isdigit()))
    # The model reads a phrase as the mean of its words.
    distinct = {frozenset(phrase.split()) for phrase in phrases}
    return tuple(phrases) if len(distinct) == len(phrases) else None


def is_english(texts: Sequence[Text]) -> bool:
    sample = " ".join(side[:1000] for text in texts[:: len(texts) // 1000 + 1] for side in sides(text))
    words = re.findall(r"[a-z]+|[^\W\da-z_]", sample.lower())  # any other letter counts as a word
    return sum(word in _ENGLISH_WORDS for word in words) >= _LEAST_ENGLISH * len(words)

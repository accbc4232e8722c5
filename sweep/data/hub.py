"""Rows from the Hugging Face Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sweep.data.files import Corpus, read_wcm
from sweep.data.labels import label_of
from trainables.errors import InputError, first_line
from trainables.rows import Rows

UNLABELLED = -1
_TASK_FIX = (
    "Check the connection, set HF_TOKEN if it is gated, pass --data-dir with a copy, or try --task demo."
)


def load_split(dataset: str, config: str | None, split: str, fix: str) -> Any:
    import datasets  # slow, and most sweeps do without it

    datasets.disable_progress_bars()
    with _fetching(dataset, fix):
        return datasets.load_dataset(dataset, config, split=split)


@contextmanager
def _fetching(dataset: str, fix: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # network, access and format errors share no base class
        raise InputError(
            f"Cannot load the data set {dataset} from the Hub: {first_line(error)}\n{fix}"
        ) from error


@dataclass(frozen=True)
class Hub:
    dataset: str
    label: str = "label"
    names: tuple[str, ...] = ()  # the Hub's, in the task's label order: its numbers often differ
    texts: tuple[str, ...] = ("text",)
    config: str | None = None
    # Each part of the corpus, as a split or as "config/split".
    parts: dict[str, str] = field(default_factory=lambda: {"pool": "train", "test": "test"})

    def read(self) -> Corpus:
        corpus = {}
        for part, place in self.parts.items():
            config, _, split = place.rpartition("/")
            corpus[part] = self._rows(load_split(self.dataset, config or self.config, split, _TASK_FIX))
        return corpus

    def _rows(self, table: Any) -> Rows:
        for column in (*self.texts, self.label):
            if column not in table.column_names:
                found = ", ".join(table.column_names)
                raise InputError(f"{self.dataset} has no column '{column}', only {found}. Use --data-dir.")
        feature = table.features[self.label]
        feature = getattr(feature, "feature", feature)  # that of a list's items
        name_of = getattr(feature, "int2str", lambda written: written)

        columns = table.to_dict()
        kept = [i for i, label in enumerate(columns[self.label]) if label != UNLABELLED]
        sides = [[columns[column][i] or "" for i in kept] for column in self.texts]
        texts = sides[0] if len(sides) == 1 else zip(sides[0], sides[1], strict=True)
        labels = (label_of(name_of(columns[self.label][i]), self.names, self.dataset) for i in kept)
        return Rows(tuple(texts), tuple(labels))


class WcmHub(Hub):
    """A repository of plain files, which `datasets` would read without their labels."""

    def read(self) -> Corpus:
        from huggingface_hub import snapshot_download

        with _fetching(self.dataset, _TASK_FIX):
            folder = snapshot_download(self.dataset, repo_type="dataset", allow_patterns=["*.txt", "*.tsv"])
        return read_wcm(Path(folder))

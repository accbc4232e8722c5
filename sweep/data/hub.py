"""Rows from the Hugging Face Hub."""

from typing import Any

from sweep.data.tasks import HubSource
from trainables.errors import InputError, first_line
from trainables.rows import Rows


def read_hub(source: HubSource) -> tuple[Rows, Rows]:
    """The pool and the test rows."""
    import datasets  # slow, and most sweeps do without it

    datasets.disable_progress_bars()
    try:
        splits = datasets.load_dataset(source.dataset, split=["train", source.test_split])
    except Exception as error:  # network, access and format errors share no base class
        raise InputError(
            f"Cannot load the data set {source.dataset} from the Hub: {first_line(error)}\n"
            "Check the connection, pass --data-dir with a local copy, or try --task demo."
        ) from error
    pool, test = (_rows(split, source) for split in splits)
    return pool, test


def _rows(split: Any, source: HubSource) -> Rows:
    for column in ("text", source.label_column):
        if column not in split.column_names:
            found = ", ".join(split.column_names)
            raise InputError(f"{source.dataset} has no column '{column}', only {found}. Use --data-dir.")
    columns = split.to_dict()
    names = columns[source.label_column]
    if numbered := getattr(split.features[source.label_column], "names", None):
        names = [dict(enumerate(numbered)).get(number, number) for number in names]
    if strange := set(names) - set(source.label_names):
        raise InputError(
            f"{source.dataset} has the label {min(map(repr, strange))}, where "
            f"{', '.join(source.label_names)} were expected. Use --data-dir."
        )
    texts = tuple(text or "" for text in columns["text"])
    return Rows(texts, tuple(source.label_names.index(name) for name in names))

"""The built-in tasks: their labels, prompts and sources."""

from dataclasses import dataclass, replace
from typing import Any

from trainables.errors import unknown_name


@dataclass(frozen=True)
class HubSource:
    dataset: str
    label_column: str
    label_names: tuple[str, ...]  # in the task's label order: the Hub's numbers often differ
    test_split: str = "test"


@dataclass(frozen=True)
class Task:
    name: str
    labels: tuple[str, ...]
    template: str
    label_words: tuple[str, ...]
    hub: HubSource | None = None  # None for the task that ships in the package
    folder: str = ""  # under a data folder's k-shot/ and original/
    suffix: str = ".csv"

    @property
    def defaults(self) -> dict[str, Any]:
        """The config values that a space need not give."""
        return {"template": self.template, "label_words": self.label_words}


_POLARITY = ("negative", "positive")
_SST2 = Task(
    "sst2",
    labels=_POLARITY,
    template="{text} [It was] {mask}[.]",
    label_words=("terrible", "great"),
    hub=HubSource("SetFit/sst2", "label_text", _POLARITY, test_split="validation"),
    folder="SST-2",
    suffix=".tsv",
)
_TASKS = [
    _SST2,
    replace(
        _SST2,
        name="mr",
        hub=HubSource("cornell-movie-review-data/rotten_tomatoes", "label", ("neg", "pos")),
        folder="mr",
        suffix=".csv",
    ),
    replace(
        _SST2, name="cr", hub=HubSource("SetFit/CR", "label_text", _POLARITY), folder="cr", suffix=".csv"
    ),
    Task(
        "subj",
        labels=("subjective", "objective"),
        template="{text} [This is] {mask}[.]",
        label_words=("subjective", "objective"),
        hub=HubSource("SetFit/subj", "label_text", ("subjective", "objective")),
        folder="subj",
    ),
    Task(
        "trec",
        labels=("description", "entity", "abbreviation", "human", "location", "number"),
        template="{mask}[:] {text}",
        label_words=("Description", "Entity", "Expression", "Human", "Location", "Number"),
        hub=HubSource(
            "SetFit/TREC-QC", "label_coarse_original", ("DESC", "ENTY", "ABBR", "HUM", "LOC", "NUM")
        ),
        folder="trec",
    ),
    Task(
        "demo",
        labels=("account", "billing", "delivery", "product"),
        template="{text} [This is about my] {mask}[.]",
        label_words=("account", "bill", "delivery", "product"),
    ),
]
TASKS = {task.name: task for task in _TASKS}


def get_task(name: str) -> Task:
    if name not in TASKS:
        raise unknown_name("task", name, TASKS)
    return TASKS[name]

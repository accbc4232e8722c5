"""What a worker is asked to do, and what it answers."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from trainables.config import TrialConfig
from trainables.ranking import Evaluation
from trainables.rows import Rows, Text, digest

# Raise this with any change that gives the same trial another result. Older ledger entries then go unused.
ENGINE = 2


@dataclass(frozen=True)
class Trial:
    """All that decides a training run. Test rows have no place in it."""

    config: TrialConfig
    train: Rows
    dev: Rows
    seed: int
    model_revision: str
    precision: str
    unlabelled: tuple[Text, ...] = field(default=(), repr=False)

    @cached_property
    def key(self) -> str:
        config = self.config.model_dump(mode="json", exclude_defaults=True)
        rows = self.train.fingerprint, self.dev.fingerprint, *self.unlabelled
        return digest([ENGINE, config, rows, self.seed, self.model_revision, self.precision])


@dataclass(frozen=True)
class Job:
    """A trial to run. A final run also predicts `test_texts`; their labels never leave the driver."""

    trial: Trial
    threads: int
    test_texts: tuple[Text, ...] | None = field(default=None, repr=False)
    stop_at: int | None = None  # the best update, where a search has found it already
    test_threads: int | None = None
    seconds: float | None = None  # how long it may train, under a budget
    rival: tuple[Evaluation, ...] = field(default=(), repr=False)  # the curve that it has to beat to go on
    ships: bool = False  # whether its weights come back, to be the sweep's model
    is_export: bool = False  # it runs for nothing else
    is_baseline: bool = False  # the zero-shot run that reports show for scale

    @property
    def is_final(self) -> bool:
        return self.test_texts is not None

    @property
    def stage(self) -> Literal["search", "final", "export", "baseline"]:
        if self.is_export or self.is_baseline:
            return "export" if self.is_export else "baseline"
        return "final" if self.is_final else "search"

    @property
    def last_step(self) -> int:
        return self.trial.config.last_step(len(self.trial.train)) if self.stop_at is None else self.stop_at

    @property
    def keeps_best(self) -> bool:
        return self.is_final and self.stop_at is None


@dataclass(frozen=True)
class Placement:
    """Where and how a job runs."""

    cpus: int
    gpus: float
    capped: bool = False  # whether it is held to its share of the card's memory
    cuda_graphs: bool = False
    recompute: bool = False  # activation checkpointing


@dataclass(frozen=True)
class Weights:
    """A trained classifier on its way to the driver. Ray moves arrays without copying them."""

    config: TrialConfig  # with the label words that it used
    files: dict[str, np.ndarray] = field(repr=False)  # the bytes, by path

    def __deepcopy__(self, memo: dict) -> "Weights":
        return self  # Tune copies each result


@dataclass(frozen=True)
class Report:
    """A job's state after an evaluation."""

    curve: tuple[Evaluation, ...]
    done: bool
    seconds: float
    worker: dict[str, str]  # node, device, threads, library versions, and whether rows were packed
    failure: str | None = None
    out_of_memory: bool = False
    out_of_time: bool = False
    peak_bytes: int | None = None  # on a GPU,
    card_bytes: int | None = None  # and all that it has
    label_words: tuple[str, ...] | None = None  # if they were searched for
    unparsed_replies: tuple[str, ...] = ()  # a few of a chat model's
    weights: Weights | None = None
    dev_logits: np.ndarray | None = field(default=None, repr=False)
    test_logits: np.ndarray | None = field(default=None, repr=False)

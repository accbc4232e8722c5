"""What a sweep hands back, and stores as `summary.json`."""

import statistics
from collections.abc import Sequence, Set
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from sweep.baselines import Baselines
from sweep.data.folds import FEWEST_OF_A_CLASS, FEWEST_ROWS, Protocol
from sweep.ledger import Record
from sweep.plan import Plan
from trainables import storage
from trainables.card import Card
from trainables.rows import digest


class Counts(BaseModel, frozen=True):
    planned: int
    trained: int = 0
    reused: int | None = 0
    failed: int = 0

    @classmethod
    def of(cls, records: Sequence[Record], trained_keys: Set[str]) -> "Counts":
        trained = sum(record.key in trained_keys for record in records)
        failed = sum(record.failed for record in records)
        return cls(planned=len(records), trained=trained, reused=len(records) - trained, failed=failed)


class SeedResult(BaseModel, frozen=True):
    seed: int
    config: dict[str, Any]
    step: int
    dev: dict[str, float]
    test: dict[str, float] | None

    @classmethod
    def of(cls, winner: Record, final: Record | None) -> "SeedResult":
        run = final if final and final.best.dev else winner  # a refit has no dev rows left
        config = winner.config.model_dump(mode="json")
        if run.label_words:
            config["label_words"] = list(run.label_words)
        return cls(
            seed=run.seed,
            config=config,
            step=run.best.step,
            dev=run.best.dev,
            test=final.test if final else None,
        )


class Spread(BaseModel, frozen=True):
    mean: float
    std: float | None  # the sample standard deviation, which one seed does not have
    interval: tuple[float, float] | None = Field(default=None, exclude_if=lambda ends: ends is None)  # 95%

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(mean=statistics.fmean(values), std=statistics.stdev(values) if len(values) > 1 else None)


class Export(BaseModel, frozen=True):
    path: str
    describes: str
    config: dict[str, Any]
    seed: int
    rows: int
    updates: int
    temperature: float
    test: dict[str, float] | None  # of this very model

    @classmethod
    def of(cls, plan: Plan, card: Card, finals: Sequence[Record]) -> "Export":
        facts = card.model_dump(
            mode="json", include={"config", "seed", "rows", "updates", "temperature", "test"}
        )
        describes = f"the config with the best mean dev score, refitted on all {card.rows} rows"
        if not plan.own:
            describes = f"the final run of seed {card.seed}, whose winner has the best dev score"
            facts["test"] = next(final.test for final in finals if final.seed == card.seed)
        elif card.test:
            describes += " outside the test file"
        describes += f" ({card.updates} updates)"
        return cls(path=str(plan.folder.model), describes=describes, **facts)


class Outline(storage.Stored, frozen=True):
    """As much of a summary as a dry run has."""

    space: str
    task: str
    source: str
    shots: tuple[int, ...] | None
    model: str
    metric: str
    trials: Counts

    @classmethod
    def of(cls, plan: Plan, trials: Counts) -> "Outline":
        return cls(**plan.identity.model_dump(), metric=plan.metric, trials=trials)


class Summary(Outline, frozen=True):
    finals: Counts
    swept: list[str]
    seeds: list[SeedResult]
    protocol: Protocol = "seeds"
    test: dict[str, Spread] | None
    test_describes: str = ""  # which models `test` is about, or why there is none
    baselines: Baselines | None = None
    unparsed: int = 0  # a chat model's test answers, over all seeds. They count as wrong.
    unparsed_replies: tuple[str, ...] = ()  # a few of the replies that held them
    export: Export | None = None
    model_revision: str
    precision: str
    records: str  # a hash of the records behind this summary
    seconds: float
    out: str
    mlflow: dict[str, str]


def spreads(scores: Sequence[dict[str, float]]) -> dict[str, Spread]:
    return {name: Spread.of([seed[name] for seed in scores]) for name in scores[0]}


def held_out_scores(plan: Plan, finals: Sequence[Record]) -> dict[str, Spread] | None:
    if not finals:
        return None
    if plan.protocol != "folds":
        return spreads([final.test or {} for final in finals])
    from sweep.estimate import intervals, pooled_scores

    labels = sum((plan.inputs.splits[final.seed].test.labels for final in finals), ())
    probabilities = np.concatenate([np.array(final.test_probabilities, dtype=float) for final in finals])
    bounds = intervals(labels, probabilities)
    scores = pooled_scores(labels, probabilities).items()
    return {name: Spread(mean=value, std=None, interval=bounds.get(name)) for name, value in scores}


def unparsed_answers(finals: Sequence[Record]) -> int:
    return sum(int(np.isnan(np.array(final.test_probabilities, dtype=float)[:, 0]).sum()) for final in finals)


def described(plan: Plan) -> str:
    if plan.protocol == "no_estimate":
        return (
            f"Too few rows for an estimate: that takes {FEWEST_ROWS}, with {FEWEST_OF_A_CLASS} in most "
            "classes, or a test file. The dev scores chose the model, so they flatter it."
        )
    if plan.search_only:
        return "The winners have not been tested."
    if plan.identity.endpoint:
        return "The chat model's answers, to requests of ten texts each."
    if plan.protocol == "folds":
        rows = sum(len(split.test) for split in plan.inputs.splits.values())
        return f"Each of {rows} rows was predicted by its fold's winner, chosen and trained without it."
    if plan.protocol == "one_search":
        return "The one search's winner, trained on the train rows from each seed."
    return f"Each seed's winner, trained on that seed's train {'and dev ' * plan.split.refits}rows."


def records_hash(records: Sequence[Record]) -> str:
    return digest(sorted((record.key, record.status) for record in records))

"""What a sweep hands back: `summary.json`, `trials.parquet` and `predictions.parquet`."""

import statistics
from collections.abc import Sequence, Set
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from sweep.ledger import Record
from sweep.plan import Plan
from trainables import storage
from trainables.class_loss import decisions
from trainables.rows import digest, membership, sides
from trainables.template import TEXT_SLOTS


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
    def of(cls, record: Record) -> "SeedResult":
        best, config = record.best, record.config.model_dump(mode="json")
        return cls(seed=record.seed, config=config, step=best.step, dev=best.dev, test=record.test)


class Spread(BaseModel, frozen=True):
    mean: float
    std: float | None  # the sample standard deviation, which one seed does not have

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(mean=statistics.fmean(values), std=statistics.stdev(values) if len(values) > 1 else None)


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
    test: dict[str, Spread] | None
    model_revision: str
    precision: str
    records: str  # a hash of the records behind this summary
    seconds: float
    out: str
    mlflow: dict[str, str]


def spreads(scores: Sequence[dict[str, float]]) -> dict[str, Spread]:
    return {name: Spread.of([seed[name] for seed in scores]) for name in scores[0]}


def records_hash(records: Sequence[Record]) -> str:
    return digest(sorted((record.key, record.status) for record in records))


def save_results(
    plan: Plan,
    summary: Summary,
    trials: Sequence[Record],
    winners: Sequence[Record],
    finals: Sequence[Record],
) -> None:
    folder = plan.folder
    if folder.summary.exists() and storage.load(Summary, folder.summary).records != summary.records:
        folder.archive_results()
    tables = {"trials": _trials_table(trials, winners)}
    if finals:
        tables["predictions"] = pa.concat_tables(_predictions_table(plan, final) for final in finals)
    for name, table in tables.items():
        buffer = pa.BufferOutputStream()
        pq.write_table(table.replace_schema_metadata({"format": str(storage.FORMAT)}), buffer)
        storage.write_whole(folder.path / f"{name}.parquet", buffer.getvalue().to_pybytes())
    storage.save(summary, folder.summary)


def _trials_table(trials: Sequence[Record], winners: Sequence[Record]) -> pa.Table:
    won = {winner.key for winner in winners}
    rows = []
    for record in trials:
        row = record.model_dump(include={"key", "seed", "status", "reason", "seconds"})
        row |= {"winner": record.key in won, **record.config.model_dump(mode="json")}
        if not record.failed:
            row |= {"steps": record.curve[-1].step, "best_step": record.best.step}
            row |= {f"dev_{name}": value for name, value in record.best.dev.items()}
        rows.append(row)
    columns = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: [row.get(name) for row in rows] for name in columns})


def _predictions_table(plan: Plan, final: Record) -> pa.Table:
    task, test = plan.task, plan.inputs.splits[final.seed].test
    probabilities = np.array(final.test_probabilities)

    def named(members: np.ndarray) -> pa.Array:
        names = [list(compress(task.labels, row)) for row in members]
        return (
            pa.array(names, pa.list_(pa.string())) if task.multilabel else pa.array(row[0] for row in names)
        )

    return pa.table(
        {
            "seed": [final.seed] * len(test),
            **dict(zip(TEXT_SLOTS, zip(*map(sides, test.texts), strict=True), strict=False)),
            "label": named(membership(test.labels, len(task.labels))),
            "prediction": named(decisions(probabilities, task.multilabel)),
            **{f"probability_{name}": probabilities[:, i] for i, name in enumerate(task.labels)},
        }
    )

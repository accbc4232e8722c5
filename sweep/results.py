"""Puts a finished sweep's summary, tables and model in its folder, and keeps those that they replace."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sweep.ledger import Record
from sweep.plan import Plan
from sweep.summary import Summary
from trainables import storage
from trainables.class_loss import names_of, prediction_columns
from trainables.rows import membership, sides
from trainables.template import TEXT_SLOTS


def save_results(
    plan: Plan,
    summary: Summary,
    trials: Sequence[Record],
    winners: Sequence[Record],
    finals: Sequence[Record],
    model: Path | None,
) -> None:
    folder = plan.folder
    before = storage.load(Summary, folder.summary) if folder.summary.exists() else summary
    outdated = before.records != summary.records
    other_model = folder.model.exists() and model == folder.staged_model
    if outdated or other_model:
        folder.archive_results(model_too=other_model)
    if (before.export, before.baselines) != (summary.export, summary.baselines):
        folder.report.unlink(missing_ok=True)
    if model == folder.staged_model:
        folder.staged_model.rename(folder.model)
    shutil.rmtree(folder.staged_model, ignore_errors=True)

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
        if record.label_words:
            row["label_words"] = list(record.label_words)
        if not record.failed:
            row |= {"steps": record.curve[-1].step, "best_step": record.best.step}
            row |= {f"dev_{name}": value for name, value in record.best.dev.items()}
        rows.append(row)
    columns = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: [row.get(name) for row in rows] for name in columns})


def _predictions_table(plan: Plan, final: Record) -> pa.Table:
    task, test = plan.task, plan.inputs.splits[final.seed].test
    predicted = prediction_columns(
        np.array(final.test_probabilities, dtype=float), task.labels, task.multilabel
    )
    labels = names_of(membership(test.labels, len(task.labels)), task.labels, task.multilabel)
    names = pa.list_(pa.string()) if task.multilabel else pa.string()
    return pa.table(
        {
            "seed": [final.seed] * len(test),
            **dict(zip(TEXT_SLOTS, zip(*map(sides, test.texts), strict=True), strict=False)),
            "label": pa.array(labels, names),
            **predicted | {"prediction": pa.array(predicted["prediction"], names)},
        }
    )

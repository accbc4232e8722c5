"""A folder with a small data set, in which the commands run as a user would run them."""

import json
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
import tiny
from mlflow import MlflowClient
from typer.testing import CliRunner

from sweep.__main__ import app


def write_tsv(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (f"{text}\t{label}\n" for text, label in zip(rows.texts, rows.labels, strict=True))
    path.write_text("sentence\tlabel\n" + "".join(lines))


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def invoke_json(*arguments):
    result = invoke(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def counts(summary, stage="trials"):
    return tuple(summary[stage][name] for name in ("planned", "trained", "reused", "failed"))


@dataclass
class Workspace:
    path: Path
    model: Path

    def __post_init__(self):
        self.data, self.out = self.path / "data", self.path / "out"
        self.test_rows = tiny.rows(40, seed=7)
        write_tsv(self.data / "k-shot/SST-2/test.tsv", self.test_rows)
        for seed in (13, 21):
            write_tsv(self.data / f"k-shot/SST-2/16-{seed}/train.tsv", tiny.rows(32, seed))
            write_tsv(self.data / f"k-shot/SST-2/16-{seed}/dev.tsv", tiny.rows(32, seed + 1))

    def arguments(self, *extra, **settings):
        settings = {
            "lr": "1e-4,1e-2",
            "weight_decay": 0,
            "batch_size": 8,
            "max_steps": 12,
            "eval_every": 2,
        } | settings
        sets = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
        where = ["--data-dir", self.data, "--model", self.model, "--out", self.out]
        return list(map(str, ["run", "--space", "dart_scl", "--seeds", "13,21", *where, *sets, *extra]))

    def run(self, *extra, **settings):
        return invoke_json(*self.arguments(*extra, **settings))

    def table(self, name):
        return pq.read_table(self.out / f"{name}.parquet").to_pylist()

    @property
    def mlflow(self):
        return MlflowClient(f"sqlite:///{self.path}/mlflow.db")

    def children(self, summary, condition=""):
        parent = self.mlflow.get_run(summary["mlflow"]["run_id"]).info
        query = f"tags.`mlflow.parentRunId` = '{parent.run_id}'" + (condition and f" and {condition}")
        return self.mlflow.search_runs([parent.experiment_id], query)

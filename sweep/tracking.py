"""MLflow as a mirror of the ledger: a parent run for the sweep, and a child for each record."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from sweep import storage
from sweep.folder import Manifest
from sweep.handover import FinishedSearch, Origin, Winner
from sweep.ledger import Record
from sweep.summary import Summary, spreads
from trainables.config import TrialConfig
from trainables.errors import InputError, SweepFailed, first_line

_PARENT, _SWEEP, _ORIGIN = "mlflow.parentRunId", "promptsweep.id", "promptsweep.origin"


class Tracker:
    def __init__(self) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        from mlflow import MlflowClient

        logging.getLogger("mlflow").handlers.clear()  # its messages then follow the others to the log
        logging.getLogger("mlflow").propagate = True
        uri = os.environ.get("MLFLOW_TRACKING_URI") or _default_uri()
        self.uri = _without_credentials(uri)
        try:
            self._client = MlflowClient(uri)
            self._experiment = self._open_experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME", "promptsweep"))
        except Exception as error:  # each store raises its own kinds
            cause = _without_credentials(first_line(error))
            raise InputError(f"Cannot use MLflow at {self.uri}: {cause}") from None
        self.run_id = ""
        self._child_ids: dict[str, str] = {}  # by ledger key
        self._mirrored: set[str] = set()

    @property
    def link(self) -> str:
        server = self.uri.rstrip("/") if self.uri.startswith("http") else "http://127.0.0.1:5000"
        return f"{server}/#/experiments/{self._experiment}/runs?workflowType=machine_learning"

    def open_sweep(self, manifest: Manifest, run_id: str | None = None) -> None:
        """Find this sweep's parent run, or make it."""
        identity = manifest.identity
        query = f"tags.`{_SWEEP}` = '{manifest.id}'"
        found = self._client.get_run(run_id) if run_id else next(self._runs(query), None)
        parent = found or self._client.create_run(
            self._experiment, tags={_SWEEP: manifest.id}, run_name=identity.name
        )
        self.run_id, self._experiment = parent.info.run_id, parent.info.experiment_id
        self._log(self.run_id, params=identity.model_dump())
        self._client.update_run(self.run_id, status="RUNNING")
        for run in self._runs(f"tags.`{_PARENT}` = '{self.run_id}'"):
            key = run.data.tags.get("key")
            self._child_ids[key] = run.info.run_id
            if run.info.status != "RUNNING":
                self._mirrored.add(key)

    @contextmanager
    def mirroring(self) -> Iterator[Callable[[Record], None]]:
        """Yields a function that mirrors a record in the background, so that no worker waits for it."""
        errors: list[Exception] = []

        def attempt(record: Record) -> None:
            try:
                if not errors:
                    self._mirror(record)
            except Exception as error:  # each store raises its own kinds
                errors.append(error)

        def submit(record: Record) -> None:
            thread.submit(attempt, record)

        thread = ThreadPoolExecutor(max_workers=1)
        try:
            yield submit
            thread.shutdown()
        finally:
            thread.shutdown(cancel_futures=True)  # after Ctrl-C, the next command catches up
        if errors:
            raise SweepFailed(
                f"Could not write to MLflow: {_without_credentials(first_line(errors[0]))}. Every run is "
                "in the ledger: mend the cause and repeat the command."
            ) from None

    def _mirror(self, record: Record) -> None:
        """Does nothing for a record that is there already, and completes one that was interrupted."""
        if record.status == "crashed" or record.key in self._mirrored:
            return
        ended = int(record.finished_at * 1000)
        if record.key not in self._child_ids:
            tags = {_PARENT: self.run_id, "key": record.key, "stage": record.stage, "status": record.status}
            tags |= {"config": record.config.model_dump_json(), **record.provenance}
            self._child_ids[record.key] = self._client.create_run(
                self._experiment,
                start_time=ended - int(record.seconds * 1000),
                tags=tags | ({"reason": record.reason} if record.reason else {}),
                run_name=f"{record.stage}-{record.seed}-{record.key[:6]}",
            ).info.run_id
        run_id = self._child_ids[record.key]
        self._log(
            run_id, list(_metrics(record)), {"seed": record.seed, **record.config.model_dump()}, at=ended
        )
        status = {"complete": "FINISHED", "pruned": "KILLED"}.get(record.status, "FAILED")
        self._client.set_terminated(run_id, status, ended)
        self._mirrored.add(record.key)

    def mark_winners(self, origin: Origin, winners: Sequence[Record]) -> None:
        chosen = {self._child_ids[winner.key] for winner in winners}
        marked = {run.info.run_id for run in self._winners_of(self.run_id)}
        for run_id in marked - chosen:
            self._client.delete_tag(run_id, "winner")
        for run_id in chosen - marked:
            self._client.set_tag(run_id, "winner", "true")
        self._client.set_tag(self.run_id, _ORIGIN, origin.model_dump_json())

    def log_summary(self, summary: Summary) -> None:
        # A metric cannot be deleted, so an earlier grid's test score is blanked.
        values = dict.fromkeys(self._client.get_run(self.run_id).data.metrics, float("nan"))
        parts = {"dev": spreads([seed.dev for seed in summary.seeds]), "test": summary.test or {}}
        for part, scores in parts.items():
            for name, spread in scores.items():
                values[f"{part}_{name}"] = spread.mean
                if spread.std is not None:
                    values[f"{part}_{name}_std"] = spread.std
        values |= {"trials": summary.trials.planned, "failed_trials": summary.trials.failed}
        values["seconds"] = summary.seconds
        tags = summary.model_dump(include={"metric", "model_revision", "precision", "out"})
        tags["seeds"] = [seed.seed for seed in summary.seeds]
        self._log(self.run_id, [(name, value, 0) for name, value in values.items()], tags=tags)

    def close_sweep(self, status: str) -> None:
        self._client.set_terminated(self.run_id, status)

    def finished_search(self, run_id: str) -> FinishedSearch:
        from mlflow.exceptions import MlflowException

        try:
            parent = self._client.get_run(run_id)
        except MlflowException as error:
            raise InputError(
                f"'{run_id}' is neither a sweep's folder nor a run in {self.uri}. Run this where the search "
                "ran, or set MLFLOW_TRACKING_URI."
            ) from error
        if _PARENT in parent.data.tags:
            raise InputError(f"The run {run_id} is one trial. Pass its parent, {parent.data.tags[_PARENT]}.")
        self._experiment = parent.info.experiment_id
        if _ORIGIN not in parent.data.tags or parent.info.lifecycle_stage != "active":
            raise InputError(
                f"The run {run_id} holds no finished search. Repeat its sweep.run command first."
            )
        origin = storage.parse(Origin, parent.data.tags[_ORIGIN], f"The MLflow run {run_id}")
        winners = {int(run.data.params["seed"]): run.data.tags for run in self._winners_of(run_id)}
        if set(winners) != set(origin.seeds):
            raise InputError(
                f"The run {run_id} has lost a seed's winning trial. Repeat its sweep.run command."
            )
        return FinishedSearch(
            origin=origin,
            winners=[
                Winner(
                    seed=seed,
                    config=TrialConfig.model_validate_json(winners[seed]["config"]),
                    train_rows=winners[seed]["train_rows"],
                    dev_rows=winners[seed]["dev_rows"],
                )
                for seed in origin.seeds
            ],
        )

    def _open_experiment(self, name: str) -> str:
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            # Without this tag the UI opens on its GenAI pages, which show no runs.
            return self._client.create_experiment(
                name, tags={"mlflow.experimentKind": "custom_model_development"}
            )
        if experiment.lifecycle_stage != "active":
            raise InputError(
                f"its experiment '{name}' was deleted. Restore it, or set MLFLOW_EXPERIMENT_NAME."
            )
        return experiment.experiment_id

    def _winners_of(self, run_id: str) -> Iterator[Any]:
        return self._runs(f"tags.`{_PARENT}` = '{run_id}' and tags.winner = 'true'")

    def _runs(self, query: str) -> Iterator[Any]:
        page = self._client.search_runs([self._experiment], query)
        yield from page
        while page.token:
            page = self._client.search_runs([self._experiment], query, page_token=page.token)
            yield from page

    def _log(
        self,
        run_id: str,
        metrics: Sequence[tuple[str, float, int]] = (),
        params: dict[str, Any] | None = None,
        tags: dict[str, Any] | None = None,
        at: int | None = None,
    ) -> None:
        from mlflow.entities import Metric, Param, RunTag

        at = at or int(time.time() * 1000)
        self._client.log_batch(
            run_id,
            [Metric(name, value, at, step) for name, value, step in metrics],
            [Param(name, _as_text(value)) for name, value in (params or {}).items()],
            [RunTag(name, _as_text(value)) for name, value in (tags or {}).items()],
            synchronous=True,
        )


def _metrics(record: Record) -> Iterator[tuple[str, float, int]]:
    """Curves have their own names: MLflow's table shows a metric's last value, but the best one counts."""
    yield "seconds", record.seconds, 0
    for evaluation in record.curve:
        yield from ((f"curve/dev_{name}", value, evaluation.step) for name, value in evaluation.dev.items())
        yield from (
            (f"curve/train_{name}", value, evaluation.step) for name, value in evaluation.train.items()
        )
    if not record.failed:
        yield "best_step", record.best.step, 0
        yield from ((f"dev_{name}", value, 0) for name, value in record.best.dev.items())
        yield from ((f"test_{name}", value, 0) for name, value in (record.test or {}).items())


def _default_uri() -> str:
    path = str(Path("mlflow.db").resolve())
    # In a URI these would cut the path short. Slashes are then quoted too, or MLflow would make the folder.
    return f"sqlite:///{quote(path, safe='') if set('%?#') & set(path) else path}"


def _as_text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)

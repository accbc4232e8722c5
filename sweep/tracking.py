"""MLflow as a mirror of the ledger: a parent run for the sweep, and a child for each record."""

import logging
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from sweep.credentials import without_credentials
from sweep.folder import Manifest
from sweep.handover import FinishedSearch, Origin, Winner
from sweep.ledger import Record
from sweep.summary import Summary, spreads
from trainables import storage
from trainables.card import Card
from trainables.config import TrialConfig
from trainables.errors import InputError, first_line

_PARENT, _SWEEP, _ORIGIN = "mlflow.parentRunId", "promptsweep.id", "promptsweep.origin"
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # The client would try for minutes, and could create a run twice. `Mirror` retries instead.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}


class Tracker:
    def __init__(self) -> None:
        """Refuses a store that is wrong, but not a server that is down."""
        for name, value in _ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        from mlflow import MlflowClient

        logging.getLogger("mlflow").handlers.clear()  # its messages then follow the others to the log
        logging.getLogger("mlflow").propagate = True
        given, default = os.environ.get("MLFLOW_TRACKING_URI"), Path("mlflow.db").resolve()
        self.uri = without_credentials(given or _sqlite_uri(default))
        self.run_id = self._experiment = self._model_uri = ""
        self._child_ids: dict[str, str] = {}  # by ledger key
        self._mirrored: set[str] = set()
        try:
            if not given and not default.exists():
                _create_store(default)
            if given and self._is_server:
                _check_port(given)
            self._client = MlflowClient(given or self.uri)
            self._open_experiment()
        except Exception as error:  # each store raises its own kinds
            if not self._is_outage(error):
                raise self._unusable(error) from None

    @property
    def whereabouts(self) -> dict[str, str]:
        if not self.run_id:
            return {"uri": self.uri}
        server = self.uri.rstrip("/") if self._is_server else "http://127.0.0.1:5000"
        link = f"{server}/#/experiments/{self._experiment}/runs?workflowType=machine_learning"
        model = {"model": self._model_uri} if self._model_uri else {}
        return {"uri": self.uri, "run_id": self.run_id, "link": link, **model}

    def open_sweep(self, manifest: Manifest, run_id: str | None = None) -> None:
        """Find this sweep's parent run, or make it, and see which children it has."""
        if not self._experiment:
            self._open_experiment()
        identity = manifest.identity
        query = f"tags.`{_SWEEP}` = '{manifest.id}'"
        found = self._client.get_run(run_id) if run_id else next(self._runs(query), None)
        parent = found or self._client.create_run(
            self._experiment, tags={_SWEEP: manifest.id}, run_name=identity.name
        )
        self.run_id, self._experiment = parent.info.run_id, parent.info.experiment_id
        self._log(self.run_id, params=identity.model_dump(exclude_defaults=True))
        self._client.update_run(self.run_id, status="RUNNING")
        self._child_ids, self._mirrored = {}, set()
        children = self._runs(f"tags.`{_PARENT}` = '{self.run_id}'")
        for run in sorted(children, key=lambda run: run.info.status == "RUNNING"):
            key, unfinished = run.data.tags.get("key"), run.info.status == "RUNNING"
            if key and unfinished and key in self._child_ids:  # from a request that timed out, yet arrived
                self._client.delete_run(run.info.run_id)
                continue
            self._child_ids[key] = run.info.run_id
            if not unfinished:
                self._mirrored.add(key)

    def log_record(self, record: Record) -> None:
        """Does nothing for a record that is there already, and completes one that was interrupted."""
        if record.status == "crashed" or record.stage == "export" or record.key in self._mirrored:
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
        run_id, params = self._child_ids[record.key], {"seed": record.seed, **record.config.model_dump()}
        params["label_words"] = record.label_words or params["label_words"]
        self._log(run_id, list(_metrics(record)), params, at=ended)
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
                if spread.interval:
                    values[f"{part}_{name}_low"], values[f"{part}_{name}_high"] = spread.interval
        # One name for the metric that each task selects by, so that any two sweeps have a column in common.
        values |= {f"{part}_score": scores[summary.metric].mean for part, scores in parts.items() if scores}
        values |= {"trials": summary.trials.planned, "failed_trials": summary.trials.failed}
        values["seconds"] = summary.seconds
        tags = summary.model_dump(include={"metric", "model_revision", "precision", "out"})
        tags["seeds"] = [seed.seed for seed in summary.seeds]
        self._log(self.run_id, [(name, value, 0) for name, value in values.items()], tags=tags)

    def log_report(self, path: Path) -> None:
        self._client.log_artifact(self.run_id, str(path))

    def log_model(self, folder: Path, card: Card) -> None:
        """Does nothing for a model that is there already, and completes one that was interrupted."""
        from mlflow.entities import LoggedModelOutput

        query = f"source_run_id = '{self.run_id}' and tags.key = '{card.key}'"
        [model, *_] = self._client.search_logged_models([self._experiment], query) or [
            self._client.create_logged_model(self._experiment, "model", self.run_id, {"key": card.key})
        ]
        if model.status != "READY":
            self._client.log_model_artifacts(model.model_id, str(folder))
            self._client.log_outputs(self.run_id, [LoggedModelOutput(model.model_id, step=0)])
            self._client.finalize_logged_model(model.model_id, "READY")
        self._model_uri = model.model_uri

    def close_sweep(self, status: str) -> None:
        self._client.set_terminated(self.run_id, status)

    def finished_search(self, run_id: str) -> FinishedSearch:
        from mlflow.exceptions import MlflowException

        try:
            parent = self._client.get_run(run_id)
        except MlflowException as error:
            if self._is_outage(error):
                raise InputError(
                    f"{self._unusable(error)}\nGive --from the sweep's folder instead."
                ) from None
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

    @property
    def _is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    def _is_outage(self, error: Exception) -> bool:
        from mlflow.exceptions import MlflowException

        # The client gives a failed connection the status 500.
        status = error.get_http_status_code() if isinstance(error, MlflowException) else 0
        return self._is_server and (status >= 500 or status == 429)

    def _unusable(self, error: Exception) -> InputError:
        return InputError(f"Cannot use MLflow at {self.uri}: {without_credentials(first_line(error))}")

    def _open_experiment(self) -> None:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "promptsweep")
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            # Without this tag the UI opens on its GenAI pages, which show no runs.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            self._experiment = self._client.create_experiment(name, tags=tags)
        elif experiment.lifecycle_stage == "active":
            self._experiment = experiment.experiment_id
        else:
            raise InputError(
                f"its experiment '{name}' was deleted. Restore it, or set MLFLOW_EXPERIMENT_NAME."
            )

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


def _create_store(path: Path) -> None:
    """Whole or not at all: MLflow cannot open a store whose first migrations were interrupted."""
    from mlflow import MlflowClient

    with tempfile.TemporaryDirectory(prefix=f"{path.name}-", dir=path.parent) as scratch:
        MlflowClient(_sqlite_uri(draft := Path(scratch, path.name)))
        if not path.exists():  # another command may have been quicker
            draft.rename(path)


def _check_port(uri: str) -> None:
    """A slash in a password makes its start read as the port, which an error would then quote."""
    with suppress(ValueError):
        if urlsplit(uri).port != 0:
            return
    raise InputError("its port is not a number. In a password, write / as %2F, ? as %3F and # as %23.")


def _sqlite_uri(file: Path) -> str:
    path = str(file)
    # In a URI these would cut the path short. Slashes are then quoted too, or MLflow would make the folder.
    return f"sqlite:///{quote(path, safe='') if set('%?#') & set(path) else path}"


def _as_text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)

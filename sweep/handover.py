"""What a finished search leaves for `sweep.final`, in its folder and in MLflow alike."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field

from search_spaces.grid import Grid
from sweep.data.labelled import Reading
from sweep.data.own import OwnData
from sweep.data.tasks import get_task
from sweep.folder import Folder, Manifest
from sweep.hardware import Machine, Share
from sweep.plan import Plan, allocation_for, checkpoint_of, share_for, splits_of
from sweep.search import Strategy
from sweep.summary import Counts
from trainables import storage
from trainables.config import TrialConfig
from trainables.errors import InputError


class Origin(storage.Stored, frozen=True):
    manifest: Manifest
    out: Path
    data_dir: Path | None
    model_revision: str
    precision: str
    seeds: list[int]
    trials: Counts
    swept: list[str]
    exports: bool = True
    # Of own rows:
    files: dict[str, str | None] = Field(default_factory=dict)  # by part; None for a DataFrame
    reading: Reading = Reading()
    repeats: tuple[int, ...] = ()


class Winner(BaseModel, frozen=True):
    seed: int
    config: TrialConfig
    train_rows: str
    dev_rows: str


class FinishedSearch(storage.Stored, frozen=True):
    origin: Origin
    winners: list[Winner]
    trial_keys: tuple[str, ...] = ()


def read_search(folder: Path) -> FinishedSearch:
    path = Folder(folder).search
    if not path.is_file():
        raise InputError(f"{folder} holds no finished search. Run or repeat its sweep.run command first.")
    search = storage.load(FinishedSearch, path)
    # The folder may have been moved since.
    return search.model_copy(update={"origin": search.origin.model_copy(update={"out": path.parent})})


def plan_finals(
    search: FinishedSearch, share: Share, data_dir: Path | None, out: Path | None, cluster: Sequence[Machine]
) -> Plan:
    """A plan in which each seed's grid is its winner alone."""
    origin, identity = search.origin, search.origin.manifest.identity
    folder = Folder(out or origin.out)
    folder.owner(identity)
    nodes = cluster or [Machine.detect()]
    share.check(nodes)
    if identity.source != "files" and data_dir:
        raise InputError(f"--data-dir does not apply: this search took its rows from {identity.source}.")

    data_dir = data_dir or origin.data_dir
    if None in origin.files.values():
        raise InputError("This search read a DataFrame. Repeat its call to run() without search_only.")
    if origin.files and not folder.search.exists():  # the model is chosen among all trials
        raise InputError(
            f"A search of your own rows is needed whole, but {folder.path} lacks it. Pass --out."
        )
    files = {part: file for part, file in origin.files.items() if file}
    own = OwnData.read(files, origin.reading) if files else None
    splits = splits_of(
        identity, own, data_dir, [*origin.seeds, *origin.repeats], [w.config for w in search.winners]
    )
    checkpoint = checkpoint_of(identity, own.task if own else get_task(identity.task), origin.model_revision)
    if checkpoint.revision != origin.model_revision:
        raise InputError(f"The model {identity.model} has changed since the search. Run the search again.")
    grids = {}
    for winner in search.winners:
        split = splits[winner.seed]
        if (split.train.fingerprint, split.dev.fingerprint) != (winner.train_rows, winner.dev_rows):
            raise InputError(
                f"Seed {winner.seed}'s rows have changed since the search. Run the search again."
            )
        grids[winner.seed] = Grid({key: (value,) for key, value in winner.config})
    share = share_for(share.model_copy(update={"precision": origin.precision}), identity.endpoint)
    allocation = allocation_for(nodes, share, checkpoint, [(Strategy(), grids, splits)])
    return Plan(
        identity,
        data_dir,
        folder,
        grids,
        Strategy(),
        False,
        allocation,
        splits,
        checkpoint,
        bool(cluster),
        own,
        origin.exports,
    )

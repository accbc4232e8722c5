"""A sweep's output folder: who owns it, and what it keeps."""

import re
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from sweep.ledger import Ledger
from trainables import storage
from trainables.errors import InputError
from trainables.rows import digest

RESULT_FILES = (
    "report.html",
    "trials.parquet",
    "predictions.parquet",
    "summary.json",
)  # the summary moves last


class Identity(BaseModel, frozen=True):
    """What makes two commands the same sweep. The grid and the seeds may differ."""

    space: str
    task: str
    source: str
    model: str
    shots: tuple[int, ...] | None
    columns: tuple[str, ...] | None = None  # of own rows: the texts', then the labels'
    sheet: str | None = None
    test_rows: int | None = None  # the most that a seed is tested on
    endpoint: str | None = None

    @property
    def name(self) -> str:
        readable = re.sub(r"[^\w.-]+", "_", f"{self.space}-{self.task}-{Path(self.model).name}")
        return f"{readable}-{digest(self.model_dump(exclude_defaults=True))[:6]}"


class Manifest(storage.Stored, frozen=True):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    identity: Identity


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self.ledger = Ledger(self.path / "ledger")
        self.baselines = Ledger(self.path / "baselines")
        self.report = self.path / "report.html"
        self.log = self.path / "sweep.log"
        self.search = self.path / "search.json"
        self.summary = self.path / "summary.json"
        self.model = self.path / "model"
        self.staged_model = self.path / ".model"  # until its summary is ready
        self._manifest = self.path / "sweep.json"

    def owner(self, identity: Identity) -> Manifest | None:
        """The manifest, or None for an unused folder. Refuses a folder that holds anything else."""
        if not self._manifest.is_file():
            if self.path.is_file() or any(not path.name.startswith(".") for path in self.path.glob("*")):
                raise InputError(f"{self.path} holds files that are not a sweep's. Choose another --out.")
            return None
        manifest = storage.load(Manifest, self._manifest)
        for field, theirs in manifest.identity:
            has_moved = (
                field == "source" and identity.columns and Path(theirs).name == Path(identity.source).name
            )
            if theirs != getattr(identity, field) and not has_moved:
                raise InputError(
                    f"{self.path} holds another sweep: its {field} is {theirs}, "
                    f"not {getattr(identity, field)}. Choose another --out."
                )
        return manifest

    @contextmanager
    def claim(self, fresh: Manifest) -> Iterator[Manifest]:
        """Hold the folder against other commands. An unused one gets the manifest `fresh`."""
        with ExitStack() as held:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                held.enter_context(FileLock(self.path / ".lock", blocking=False))
                manifest = self.owner(fresh.identity)
                if manifest is None:
                    storage.save(fresh, self._manifest)
            except Timeout as error:
                raise InputError(
                    f"Another command is using {self.path}. Wait for it, or pass --out."
                ) from error
            except OSError as error:
                raise InputError(
                    f"Cannot write to {self.path}: {error.strerror}. Choose another --out."
                ) from error
            yield manifest or fresh

    def archive_results(self, model_too: bool) -> None:
        """Move the present results to the next `earlier/N`, or go on with a move that was interrupted."""
        names = [name for name in ("model",) * model_too + RESULT_FILES if (self.path / name).exists()]
        places = (self.path / "earlier" / str(n) for n in count(1))
        target = next(
            path for path in places if not any((path / name).exists() for name in (*names, RESULT_FILES[-1]))
        )
        target.mkdir(parents=True, exist_ok=True)
        for name in names:
            (self.path / name).rename(target / name)

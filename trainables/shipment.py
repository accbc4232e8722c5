"""A model's files on their way through Ray to nodes that share no disk with the driver."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import ray
from filelock import FileLock
from huggingface_hub import cached_assets_path

_PIECE_BYTES = 64 << 20


@dataclass(frozen=True)
class Shipment:
    folder: Path  # on the driver's node
    node: str
    revision: str
    pieces: dict[str, list[ray.ObjectRef]]  # by file name

    @classmethod
    def of(cls, folder: Path, revision: str, files: Iterable[Path]) -> "Shipment":
        pieces = {}
        for path in files:
            with path.open("rb") as stream:
                pieces[path.name] = list(map(ray.put, iter(partial(stream.read, _PIECE_BYTES), b"")))
        return cls(folder, ray.get_runtime_context().get_node_id(), revision, pieces)

    def folder_here(self) -> Path:
        """A node fetches each revision once, and its workers map the same files."""
        if not self.pieces or ray.get_runtime_context().get_node_id() == self.node:
            return self.folder
        folder = cached_assets_path("promptsweep", "models", self.revision)
        with FileLock(folder / ".lock"):
            for name, pieces in self.pieces.items():
                if not (folder / name).exists():
                    with (unfinished := folder / ".partial").open("wb") as stream:
                        stream.writelines(map(ray.get, pieces))
                    unfinished.replace(folder / name)
        return folder

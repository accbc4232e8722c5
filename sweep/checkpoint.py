"""A model's files on this machine, and the revision that names their content."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import snapshot_download

from trainables.config import TrialConfig
from trainables.errors import InputError, first_line
from trainables.rows import digest

_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.codes"]
_WEIGHT_FILES = ["model*.safetensors", "pytorch_model*.bin"]  # in the order that transformers prefers


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path
    revision: str

    @property
    def weight_bytes(self) -> int:
        return max(sum(path.stat().st_size for path in self.folder.glob(kind)) for kind in _WEIGHT_FILES)

    @property
    def files(self) -> list[Path]:
        """All that a worker reads."""
        weights = next((kind for kind in _WEIGHT_FILES if any(self.folder.glob(kind))), _WEIGHT_FILES[0])
        return _files_in(self.folder, [*_SMALL_FILES, weights])

    def check(self, configs: Iterable[TrialConfig]) -> None:
        """Raise now what a worker would raise on this model and these prompts."""
        import torch

        from trainables.backbone import Backbone
        from trainables.classifier import layout_for

        try:
            backbone = Backbone.load(str(self.folder), torch.device("cpu"))
            if not backbone.packed:
                backbone.check_against_stock()
        except InputError as error:
            raise InputError(f"Cannot use the model {self.name}. {error}") from error
        for config in configs:
            for member in config.members():
                layout_for(backbone, member)


def model_name(model: str) -> str:
    """A Hub id as it is, and a folder as an absolute path, so that it means the same from anywhere."""
    path = Path(model).expanduser()
    return str(path.resolve()) if path.is_dir() or model.startswith((".", "/", "~")) else model


def fetch_checkpoint(name: str, revision: str | None = None, *, offline: bool = False) -> Checkpoint:
    folder = Path(name)
    if folder.is_absolute():
        if not (folder / "config.json").is_file():
            raise InputError(
                f"Cannot use the model {name}: there is no folder with a config.json at that path."
            )
        return Checkpoint(name, folder, _content_hash(folder))

    for weights in _WEIGHT_FILES:
        try:
            folder = Path(
                snapshot_download(
                    name,
                    revision=revision,
                    allow_patterns=[*_SMALL_FILES, weights],
                    ignore_patterns="*/*",
                    local_files_only=offline,
                )
            )
        except Exception as error:  # network, access and naming errors share no base class
            raise InputError(
                f"Cannot get the model {name} from the Hub: {first_line(error)}\n"
                "Check its name and the connection, set HF_TOKEN if it is gated, or give --model a folder."
            ) from error
        if any(folder.glob(weights)):
            return Checkpoint(name, folder, revision=folder.name)  # the cache names a snapshot by its commit
    raise InputError(f"Cannot use the model {name}: it has no PyTorch or safetensors weights.")


def _files_in(folder: Path, kinds: list[str]) -> list[Path]:
    return [
        path
        for path in folder.iterdir()
        if path.is_file() and any(fnmatch(path.name, kind) for kind in kinds)
    ]


def _content_hash(folder: Path) -> str:
    hashes = {}
    for path in _files_in(folder, _SMALL_FILES + _WEIGHT_FILES):
        with path.open("rb") as stream:
            hashes[path.name] = hashlib.file_digest(stream, "sha256").hexdigest()
    return digest(hashes)

"""LM-BFF's benchmark: its folder layout, and its published splits rebuilt from its archive."""

import csv
import hashlib
import io
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.request import urlopen

from filelock import FileLock

from sweep.data.draw import Split, grouped, k_shot, shuffled
from sweep.data.files import Format
from trainables.errors import InputError, first_line

SEEDS = (13, 21, 42, 87, 100)
SHOTS = 16
ARCHIVE = "https://nlp.cs.princeton.edu/projects/lm-bff/datasets.tar"
# The md5 of eleven md5 sums that LM-BFF publishes, joined: each seed's train and dev file, then test.
CHECKSUMS = {
    "SST-2": "fdffdf6f9b7b7213494b85dd5864e549",
    "mr": "ed19c78c99df517d454e8895fc96d68f",
    "cr": "e470a646bac1f059e199ca67e4959047",
    "subj": "9209d782ba31ad7202f8b8e7e03881c1",
    "trec": "b60e0a413f72658629dbd21c63e4dde1",
    "MNLI": "ce0bff6a99c49d4bd6856a0ed1e4bb46",
    "SNLI": "477b60ee494f1c95eddd35e481222d84",
    "QNLI": "915d38e606903cac701fc70e8fd69e34",
    "MRPC": "ae3fc0a68d74df314892e7551af31b91",
    "QQP": "8c84a7060378b9082eddf4060c1018f0",
}


@dataclass(frozen=True)
class Benchmark:
    """One task's files under `k-shot/` and `original/`."""

    folder: str
    format: Format
    variant: str = ""  # MNLI's dev and test files are the "_matched" ones

    @property
    def is_glue(self) -> bool:
        return self.format.delimiter == "\t"

    @property
    def original_test(self) -> str:
        """GLUE's own test labels are secret, so there the benchmark tests on its dev file."""
        return self.file("dev" if self.is_glue else "test")

    def file(self, part: str) -> str:
        return f"{part}{'' if part == 'train' else self.variant}.{'tsv' if self.is_glue else 'csv'}"

    def pool_file(self, data_dir: Path) -> Path:
        return data_dir / "original" / self.folder / self.file("train")

    def splits(
        self, data_dir: Path, labels: Sequence[str], shots: Sequence[int], seeds: Sequence[int]
    ) -> dict[int, Split]:
        """A seed's own folder where there is one, and otherwise a draw from the pool."""
        ready, original = data_dir / "k-shot" / self.folder, data_dir / "original" / self.folder
        read = cache(self.format.read)

        def test_file(*folders: Path) -> Path:
            places = [folder / self.file("test") for folder in (*folders, ready)]
            places.append(original / self.original_test)
            return next((path for path in places if path.exists()), ready / self.file("test"))

        splits = {}
        for seed in seeds:
            own = ready / f"{shots[0]}-{seed}"
            if len(set(shots)) == 1 and own.is_dir():
                splits[seed] = Split(
                    read(own / self.file("train")), read(own / self.file("dev")), read(test_file(own))
                )
                continue
            corpus = {
                "test": read(test_file(*sorted(ready.glob("*-*")))),
                "pool": read(self.pool_file(data_dir)),
            }
            # These four pools are complete wherever they come from, so this draw is the published split.
            is_published = not self.is_glue and set(shots) == {SHOTS} and seed in SEEDS
            splits[seed] = k_shot(corpus, labels, shots, seed, keep_repeats=is_published)
        return splits

    def fetch(self) -> Path:
        """A data folder in the Hugging Face cache with this task's published splits, checked."""
        from huggingface_hub import cached_assets_path

        data_dir = cached_assets_path("promptsweep", "lm-bff")
        with FileLock(data_dir / ".lock"):
            if not (data_dir / "original").exists():
                _download(data_dir)
            if not (data_dir / "k-shot" / self.folder).exists():
                self._rebuild(data_dir)
        return data_dir

    def _rebuild(self, data_dir: Path) -> None:
        original = data_dir / "original" / self.folder
        try:
            pool, labels = self._lines(self.pool_file(data_dir))
            test, _ = self._lines(original / self.original_test)
        except (OSError, ValueError) as error:
            raise InputError(
                f"LM-BFF's archive is not as expected: {error}. Delete {data_dir} and retry."
            ) from error
        header = pool[: self.is_glue]
        rows, labels = pool[len(header) :], labels[len(header) :]
        files = {}
        for seed in SEEDS:
            groups = grouped(labels, shuffled(len(labels), seed)).values()
            for part, start in (("train", 0), ("dev", SHOTS)):
                drawn = [rows[i] for group in groups for i in group[start : start + SHOTS]]
                files[f"{SHOTS}-{seed}/{self.file(part)}"] = "".join(header + drawn).encode()
        files[self.file("test")] = "".join(test).encode()

        if _md5("".join(map(_md5, files.values())).encode()) != CHECKSUMS[self.folder]:
            raise InputError(
                f"The {self.folder} splits drawn from LM-BFF's archive do not match its published md5 sums. "
                f"Delete {data_dir} and retry, or use --data-dir."
            )
        with tempfile.TemporaryDirectory(dir=data_dir) as scratch:
            for name, content in files.items():
                path = Path(scratch, self.folder, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            (data_dir / "k-shot").mkdir(exist_ok=True)
            Path(scratch, self.folder).rename(data_dir / "k-shot" / self.folder)

    def _lines(self, path: Path) -> tuple[list[str], list[str]]:
        """Each row as LM-BFF writes it out again, and its label."""
        with path.open(encoding="utf-8") as stream:
            if self.is_glue:
                lines, label_at = list(stream), 0 if self.folder == "MRPC" else -1
                return lines, [line.strip().split("\t")[label_at] for line in lines]
            records = [fields for fields in csv.reader(stream) if fields]
        return [_csv_line(fields) for fields in records], [fields[0] for fields in records]


def _download(data_dir: Path) -> None:
    with tempfile.TemporaryDirectory(dir=data_dir) as scratch:
        try:
            with (
                urlopen(ARCHIVE, timeout=60) as response,
                tarfile.open(fileobj=response, mode="r|*") as archive,
            ):
                archive.extractall(scratch, filter="data")
            Path(scratch, "original").rename(data_dir / "original")
        except (OSError, tarfile.TarError) as error:
            raise InputError(f"Cannot get {ARCHIVE}: {first_line(error)}. Check the connection.") from error


def _csv_line(fields: list[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(fields)
    return line.getvalue()


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()

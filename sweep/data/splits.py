"""Each seed's train, dev and test rows, from whichever source a sweep uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sweep.data.draw import comparable, draw
from sweep.data.files import read_demo, read_rows
from sweep.data.hub import read_hub
from sweep.data.tasks import Task
from trainables.errors import InputError
from trainables.rows import Rows

SEEDS = (13, 21, 42, 87, 100)


@dataclass(frozen=True)
class Split:
    train: Rows
    dev: Rows
    test: Rows

    @property
    def repeated_texts(self) -> set[str]:
        """Test texts that train or dev holds too, as a few published splits do."""
        seen = {comparable(text) for text in self.train.texts + self.dev.texts}
        return seen.intersection(map(comparable, self.test.texts))


def source_of(task: Task, data_dir: Path | None) -> str:
    if task.hub is None:
        return "package"
    return "files" if data_dir else f"hub:{task.hub.dataset}"


def load_splits(
    task: Task, data_dir: Path | None, shots: Sequence[int], seeds: Sequence[int]
) -> dict[int, Split]:
    if task.hub and data_dir:
        return _from_folder(task, data_dir, shots, seeds)
    pool, test = read_hub(task.hub) if task.hub else read_demo(task)
    return {seed: Split(*draw(pool, task.labels, shots, seed, test.texts), test) for seed in seeds}


def _from_folder(task: Task, data_dir: Path, shots: Sequence[int], seeds: Sequence[int]) -> dict[int, Split]:
    if not data_dir.is_dir():
        raise InputError(f"Missing data: the folder {data_dir} does not exist. Check --data-dir.")
    k_shot, original = data_dir / "k-shot" / task.folder, data_dir / "original" / task.folder

    @cache
    def read(part: str, *folders: Path) -> Rows:
        paths = [folder / f"{part}{task.suffix}" for folder in folders]
        return read_rows(next((path for path in paths if path.exists()), paths[-1]), task)

    splits = {}
    for seed in seeds:
        published = k_shot / f"{shots[0]}-{seed}"
        if len(set(shots)) == 1 and published.is_dir():
            splits[seed] = Split(
                read("train", published), read("dev", published), read("test", published, k_shot)
            )
        else:
            # Every seed's folder in LM-BFF's own layout holds the same test file.
            test = read("test", *sorted(k_shot.glob("*-*")), k_shot)
            splits[seed] = Split(*draw(read("train", original), task.labels, shots, seed, test.texts), test)
    return splits

"""Each seed's train, dev and test rows, from whichever source a sweep uses."""

from collections.abc import Sequence
from pathlib import Path

from sweep.data.draw import Shots, Split, with_unlabelled
from sweep.data.files import read_demo
from sweep.data.lmbff import Benchmark
from sweep.data.tasks import Task
from trainables.errors import InputError

LOCAL_SOURCES = ("package", "files")
NO_SOURCE = "nowhere yet"


def source_of(task: Task, asked: str | None, data_dir: Path | None, may_lack: bool = False) -> str:
    """The name under which a sweep records its source. Pools differ between sources, and so do scores."""
    if task.files is None and asked is None:
        return "package"
    source = asked or ("files" if data_dir else "hub")
    if source == "hub" and task.hub:
        return f"hub:{task.hub.dataset}"
    if (source == "files" and task.files and data_dir) or (
        source == "lm-bff" and isinstance(task.files, Benchmark)
    ):
        return source
    if may_lack:
        return NO_SOURCE
    if task.files is None:
        raise InputError(f"{task.name} ships in the package. Leave --source out.")
    missing = {"hub": "is not on the Hub", "lm-bff": "is not in LM-BFF's archive", "files": "needs a folder"}
    raise InputError(f"Missing data: {task.name} {missing[source]}. Pass --data-dir with its files.")


def load_splits(
    task: Task, source: str, data_dir: Path | None, shots: Shots, seeds: Sequence[int], unlabelled: int = 0
) -> dict[int, Split]:
    splits = None
    if task.files is None:
        corpus = read_demo(task.labels)
    elif task.hub and source.startswith("hub:"):
        corpus = task.hub.read()
    else:
        if isinstance(task.files, Benchmark) and source == "lm-bff":
            data_dir = task.files.fetch()
        if not (data_dir and data_dir.is_dir()):
            raise InputError(f"Missing data: the folder {data_dir} does not exist. Check --data-dir.")
        if isinstance(task.files, Benchmark):
            assert shots
            splits = task.files.splits(data_dir, task.labels, shots, seeds)
            pool = task.files.pool_file(data_dir)
            corpus = {"pool": task.files.format.read(pool)} if unlabelled and pool.exists() else {}
        else:
            corpus = task.files(data_dir)
    splits = splits or {seed: task.split(corpus, task.labels, shots, seed) for seed in seeds}
    if not (unlabelled and "pool" in corpus):
        return splits
    return {seed: with_unlabelled(split, corpus["pool"], unlabelled) for seed, split in splits.items()}

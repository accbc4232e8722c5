"""Space files: finding, reading and extending them."""

from collections.abc import Collection, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from search_spaces.axes import Axes, explain, read_axis
from trainables.errors import InputError, unknown_name

_FILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
BUILT_IN = [name for name in _FILES if not name.startswith("_")]  # the others exist only to be extended
IMBALANCED, PAIRS = "imbalanced", "pairs"  # may stand where a task's name does


@dataclass(frozen=True)
class Space:
    name: str
    description: str = ""
    model: str | None = None
    multilingual_model: str | None = None
    task: str | None = None
    budget: str | None = None
    test_rows: int | None = None
    asks_endpoint: bool = False
    # Later layers overrule earlier ones. One that names tasks applies only to them.
    layers: tuple[tuple[list[str], Axes], ...] = ()
    inherited: int = 0  # how many of the layers a user's own file did not write

    def axes(self, names: Set[str], first_layer: int = 0) -> Axes:
        """For rows that go by these `names`."""
        applying = (axes for tasks, axes in self.layers[first_layer:] if not tasks or names & set(tasks))
        return {key: axis for axes in applying for key, axis in axes.items()}

    def own_keys(self, names: Set[str]) -> set[str]:
        return set(self.axes(names, self.inherited))


class _SpaceFile(BaseModel, extra="forbid"):
    description: str = ""
    extends: str | None = None
    model: str | None = None
    multilingual_model: str | None = None
    task: str | None = None
    budget: str | None = None
    test_rows: int | None = None
    asks_endpoint: bool = False
    config: dict[str, Any] = {}
    tasks: dict[str, dict[str, Any]] = {}


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text for the config to interpret: plain YAML makes `No` false and `1e-5` text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        keys = [key.value for key, _ in node.value]
        for key in mapping:
            if keys.count(key) > 1:
                raise yaml.YAMLError(f"'{key}' is given twice")
        return mapping


def find_file(
    kind: str, built_in: dict[str, Path], name: str, folder: Path, children: tuple[Path, ...]
) -> Path:
    """A built-in file, or `name` relative to `folder`. `children` are the files that extend it."""
    path = built_in.get(name) or (folder / name).expanduser().resolve()
    if not path.is_file():
        if path.suffix in (".yaml", ".yml"):
            raise InputError(f"The {kind} file {path} does not exist.")
        raise unknown_name(kind, name, [each for each in built_in if not each.startswith("_")])
    if path in children:
        raise InputError(f"The {kind} file {path} extends itself.")
    return path


def load_space(name: str, folder: Path = Path(), children: tuple[Path, ...] = ()) -> Space:
    path = find_file("space", _FILES, name, folder, children)
    try:
        file = _read(path)
        layers = [
            (
                tasks.replace(",", " ").split(),
                {key: read_axis(key, written) for key, written in config.items()},
            )
            for tasks, config in [("", file.config), *file.tasks.items()]
        ]
    except InputError as error:
        raise InputError(f"In {path}: {error}") from error
    base = load_space(file.extends, path.parent, (*children, path)) if file.extends else Space(path.stem)
    return Space(
        name=path.stem,
        description=file.description,
        model=file.model or base.model,
        multilingual_model=file.multilingual_model or (None if file.model else base.multilingual_model),
        task=file.task or base.task,
        budget=file.budget or base.budget,
        test_rows=file.test_rows or base.test_rows,
        asks_endpoint=file.asks_endpoint or base.asks_endpoint,
        layers=(*base.layers, *layers),
        inherited=len(base.layers) + (len(layers) if name in _FILES else 0),
    )


def is_built_in(name: str) -> bool:
    return name in _FILES


def read_sections(path: Path, known: Collection[str]) -> dict[str, Any]:
    try:
        with path.open("rb") as stream:
            content = yaml.load(stream, _TextLoader)
    except (yaml.YAMLError, OSError) as error:
        raise InputError(f"It is not readable as YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise InputError(f"The file holds sections such as {' and '.join(map(repr, list(known)[:2]))}.")
    for section in content:
        if section not in known:
            raise unknown_name("section", section, known)
    return content


def _read(path: Path) -> _SpaceFile:
    try:
        return _SpaceFile.model_validate(read_sections(path, _SpaceFile.model_fields))
    except ValidationError as error:
        raise InputError(f"{explain(error)}.") from error

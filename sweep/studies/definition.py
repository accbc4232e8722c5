"""Study files, and the sweeps that one comes to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Literal

from natsort import natsorted
from pydantic import BaseModel, ValidationError

from search_spaces.axes import Axes, explain, read_axis
from search_spaces.space import find_file, is_built_in, load_space, read_sections
from sweep.command import integers
from sweep.reports.blocks import value_text
from sweep.request import Request
from trainables.errors import InputError, unknown_name

_FILES = {path.stem: path for path in natsorted(Path(__file__).with_name("files").glob("*.yaml"))}
BUILT_IN = list(_FILES)


class Method(BaseModel, extra="forbid"):
    space: str
    set: dict[str, Any] = {}


@dataclass(frozen=True)
class Cell:
    method: str
    varied: dict[str, Any]  # one value for each key of `vary`
    request: Request

    @property
    def name(self) -> str:
        return ", ".join([self.method, *(f"{key}={value_text(value)}" for key, value in self.varied.items())])


class Study(BaseModel, extra="forbid"):
    """docs/studies.md describes each section."""

    title: str
    show: Literal["table", "seeds", "templates", "bars", "lines", "curves", "umap", "words"] = "table"
    methods: dict[str, Method | str]
    tasks: list[str]
    models: list[str] = []
    seeds: list[int] = []
    test_rows: int | None = None
    set: dict[str, Any] = {}
    vary: dict[str, Any] = {}
    against: list[str] = []
    metric: str | None = None

    def cells(self, options: Request, chat_model: str | None) -> Iterator[Cell]:
        """`options` are the command's. They overrule the file, also in a key that it varies."""
        varying = _axes(self.vary)
        varying |= {key: options.settings[key] for key in varying.keys() & options.settings.keys()}
        if not all(isinstance(values, tuple) for values in varying.values()):
            raise InputError("vary takes lists of values, not ranges.")
        if self.show == "lines" and len(varying) > 1:
            raise InputError(
                "A study that shows lines varies one key, or none to draw against the imbalance."
            )
        shared = _axes(self.set) | options.settings
        models: Sequence[str | None] = self.models if self.models and not options.model else [options.model]
        points = [dict(zip(varying, values, strict=True)) for values in product(*varying.values())]
        for model, (name, method), point, task in product(models, self.methods.items(), points, self.tasks):
            method = Method(space=method) if isinstance(method, str) else method
            asks, (task, _, shots) = load_space(method.space).asks_endpoint, task.partition(" ")
            if asks and model != models[0]:
                continue
            own = _axes(method.set) | {key: (value,) for key, value in point.items()}
            request = replace(
                options,
                space=method.space,
                task=task,
                shots=integers(f"The task {task}", shots or None),
                model=chat_model if asks else model,
                endpoint=options.endpoint if asks else None,
                seeds=options.seeds or self.seeds or None,
                test_rows=options.test_rows or self.test_rows,
                settings=own if asks else shared | own,
                may_be_idle=frozenset(shared.keys() - own.keys()),
                exports=self.show in ("umap", "words"),
            )
            yield Cell(name, point, request)


def load_study(name: str) -> Study:
    path, sections = _sections(name, Path(), ())
    try:
        study = Study.model_validate(sections)
    except ValidationError as error:
        raise InputError(f"In {path}: {explain(error)}.") from error
    if not (study.methods and study.tasks):
        raise InputError(f"In {path}: a study needs at least one method and one task.")
    for baseline in set(study.against) - study.methods.keys():
        raise unknown_name("method", baseline, study.methods)
    return study


def _sections(name: str, folder: Path, children: tuple[Path, ...]) -> tuple[Path, dict[str, Any]]:
    path = find_file("study", _FILES, name, folder, children)
    try:
        sections = read_sections(path, ["extends", *Study.model_fields])
    except InputError as error:
        raise InputError(f"In {path}: {error}") from error
    if isinstance(methods := sections.get("methods"), dict):
        sections["methods"] = {name: _beside(method, path.parent) for name, method in methods.items()}
    base = sections.pop("extends", None)
    return path, (_sections(str(base), path.parent, (*children, path))[1] if base else {}) | sections


def _beside(method: Any, folder: Path) -> Any:
    """A space's file is relative to the study's."""
    if isinstance(method, dict) and "space" in method:
        return method | {"space": _beside(method["space"], folder)}
    return str(folder / method) if isinstance(method, str) and not is_built_in(method) else method


def _axes(written: dict[str, Any]) -> Axes:
    return {key: read_axis(key, values) for key, values in written.items()}

"""The table or figure of a study whose sweeps have finished."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from sweep.plan import Plan
from sweep.reports import figures
from sweep.reports.blocks import Block, Picture, Table
from sweep.reports.comparison import Entry, comparison, setting_of
from sweep.reports.outcome import Outcome
from sweep.studies.definition import Cell, Study
from trainables.errors import InputError
from trainables.model import Model
from trainables.rows import sides

_BARS = "The mean over seeds, and its standard deviation."


@dataclass(frozen=True)
class _Done:
    cell: Cell
    plan: Plan
    entry: Entry


def check_drawable(study: Study, cells: Sequence[Cell], plans: Sequence[Plan]) -> None:
    """Before anything trains."""
    for cell, plan in zip(cells, plans, strict=True):
        if study.metric and study.metric not in plan.task.metrics:
            raise InputError(f"{plan.task.name} has no metric {study.metric}.")
        if study.show == "lines" and not isinstance(_x(cell, plan), int | float):
            raise InputError("Lines need a number in vary, or else tasks with shots, as in 'tc 38,12'.")
        if cell.request.exports and not plan.exports:
            raise InputError(f"{cell.name} has no model to look into.")


def templates(cells: Sequence[Cell], plans: Sequence[Plan]) -> list[Block]:
    rows = {
        (cell.name, point.template): None
        for cell, plan in zip(cells, plans, strict=True)
        for point in plan.grid.points
    }
    return [Table("Templates", ["method", "template"], list(rows), words=2)]


def draw(study: Study, cells: Sequence[Cell], plans: Sequence[Plan]) -> list[Block]:
    by_model: dict[str | None, list[_Done]] = defaultdict(list)
    for cell, plan in zip(cells, plans, strict=True):
        entry = Entry(
            cell.name, setting_of(plan.task.name, plan.identity.shots), Outcome.load(plan.folder.path)
        )
        by_model[cell.request.model if len(study.models) > 1 else None].append(_Done(cell, plan, entry))
    return [
        block
        for model, done in by_model.items()
        for block in _titled(_KINDS[study.show](study, done), model if len(by_model) > 1 else None)
    ]


def _table(study: Study, done: list[_Done]) -> list[Block]:
    firsts = {each.cell.method: each.entry.method for each in reversed(done)}
    against = [firsts[method] for method in study.against if method in firsts]
    return [*comparison([each.entry for each in done], study.metric, against)]


def _seeds(study: Study, done: list[_Done]) -> list[Block]:
    blocks: list[Block] = []
    for setting, own in _grouped(done, lambda each: each.entry.setting).items():
        metric, seeds = own[0].entry.metric(study.metric), own[0].entry.outcome.summary.seeds
        scores = {
            each.entry.method: [(s.test or {})[metric] for s in each.entry.outcome.summary.seeds]
            for each in own
        }
        rows = [
            [name, *(f"{100 * score:.1f}" for score in (*row, fmean(row)))] for name, row in scores.items()
        ]
        header = ["method", *(f"seed {seed.seed}" for seed in seeds), "mean"]
        blocks.append(Table(f"{setting}: test {metric} by seed", header, rows, "Percent."))
    return blocks + _table(study, done)


def _bars(study: Study, done: list[_Done]) -> list[Block]:
    metric = done[0].entry.metric(study.metric)
    scores = {
        name: {each.entry.setting: each.entry.spread(each.entry.metric(metric)) for each in own}
        for name, own in _grouped(done, lambda each: each.entry.method).items()
    }
    return [Picture("Methods by setting", figures.bars(scores, metric), _BARS), *_table(study, done)]


def _lines(study: Study, done: list[_Done]) -> list[Block]:
    blocks: list[Block] = []
    x = next(iter(study.vary), "share of the last class in the training rows")
    panels = _grouped(done, lambda each: each.entry.setting if study.vary else each.plan.task.name)
    for name, panel in panels.items():
        metric = panel[0].entry.metric(study.metric)
        scores = {
            method: {_x(each.cell, each.plan): each.entry.spread(metric) for each in own}
            for method, own in _grouped(panel, lambda each: each.cell.method).items()
        }
        mark = ("mean text length", _mean_tokens(panel[0].plan)) if x == "virtual_tokens" else None
        blocks.append(
            Picture(f"{name}: test {metric} against {x}", figures.lines(scores, x, metric, mark), _BARS)
        )
    # Methods are compared at each value, not one value with another.
    entries = [
        Entry(
            each.cell.method,
            each.entry.setting + each.cell.name.removeprefix(each.cell.method),
            each.entry.outcome,
        )
        for each in done
    ]
    return [*blocks, *comparison(entries, study.metric, [name for name in study.against if name in scores])]


def _curves(study: Study, done: list[_Done]) -> list[Block]:
    blocks: list[Block] = []
    for setting, own in _grouped(done, lambda each: each.entry.setting).items():
        winners = {each.entry.method: list(each.entry.outcome.winners.values()) for each in own}
        figure = figures.curves(winners, own[0].entry.metric(study.metric))
        blocks.append(Picture(f"{setting}: dev curves", figure, "The mean over seeds, and their range."))
    return blocks + _table(study, done)


def _inside(study: Study, done: list[_Done]) -> list[Block]:
    from sweep.reports.analyses import class_blocks, word_blocks

    blocks: list[Block] = []
    for each in done:
        model = Model.load(each.plan.folder.model)
        own = class_blocks(each.entry.outcome, model) if study.show == "umap" else word_blocks(model)
        blocks += _titled(own, f"{each.entry.method} on {each.entry.setting}")
    return blocks


_KINDS: dict[str, Callable[[Study, list[_Done]], list[Block]]] = {
    "table": _table,
    "seeds": _seeds,
    "bars": _bars,
    "lines": _lines,
    "curves": _curves,
    "umap": _inside,
    "words": _inside,
}


def _titled(blocks: Sequence[Block], subject: str | None) -> list[Block]:
    return [replace(block, title=f"{block.title}: {subject}") if subject else block for block in blocks]


def _grouped(done: list[_Done], name_of: Callable[[_Done], str]) -> dict[str, list[_Done]]:
    groups = defaultdict(list)
    for each in done:
        groups[name_of(each)].append(each)
    return groups


def _x(cell: Cell, plan: Plan) -> Any:
    shots = plan.identity.shots
    return next(iter(cell.varied.values()), shots and shots[-1] / sum(shots))


def _mean_tokens(plan: Plan) -> float:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(plan.inputs.checkpoint.folder)
    texts = [" ".join(sides(text)) for split in plan.inputs.splits.values() for text in split.train.texts]
    return fmean(map(len, tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]))

"""The table or figure of a study whose sweeps have finished."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from sweep.plan import Plan
from sweep.reports import figures
from sweep.reports.blocks import Block, Picture, Table
from sweep.reports.comparison import UNCOUNTED, Entry, comparison, setting_of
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
    metrics, points = {study.metric or plan.metric for plan in plans}, set()
    if len(cells) > 1 and metrics & set(UNCOUNTED):
        raise InputError("Differences in map cannot be resampled. Give the study the metric macro_f1.")
    if study.show == "bars" and len(metrics) > 1:
        raise InputError("Bars share one axis, but these tasks differ in metric. Give the study a metric.")
    for cell, plan in zip(cells, plans, strict=True):
        if study.metric and study.metric not in plan.task.metrics:
            raise InputError(f"{plan.task.name} has no metric {study.metric}.")
        if cell.request.exports and not plan.exports:
            raise InputError(f"{cell.name} has no model to look into.")
        point = cell.method, cell.request.model, _panel(cell, plan), _x(cell, plan)
        if study.show == "lines" and (point in points or not isinstance(point[-1], int | float)):
            raise InputError(
                "Lines need a number in vary, or else shots that differ in their imbalance, as in 'tc 38,12'."
            )
        points.add(point)


def templates(cells: Sequence[Cell], plans: Sequence[Plan]) -> list[Block]:
    rows = {
        (cell.name, point.template): None
        for cell, plan in zip(cells, plans, strict=True)
        for point in plan.grid.points
    }
    return [Table("Templates", ["method", "template"], list(rows), words=2)]


def draw(study: Study, cells: Sequence[Cell], plans: Sequence[Plan]) -> list[Block]:
    done = [
        _Done(cell, plan, Entry(cell.name, _setting(plan), Outcome.load(plan.folder.path)))
        for cell, plan in zip(cells, plans, strict=True)
    ]
    models = list(dict.fromkeys(each.cell.request.model for each in done if not each.plan.identity.endpoint))
    if len(models) < 2:
        return _KINDS[study.show](study, done)
    blocks: list[Block] = []
    for model in models:  # a chat model stands beside each
        own = [each for each in done if each.cell.request.model == model or each.plan.identity.endpoint]
        blocks += _titled(_KINDS[study.show](study, own), model)
    return blocks


def _table(study: Study, done: list[_Done]) -> list[Block]:
    """Methods are compared at each varied value. Of a lone method, the values are."""
    if len(study.methods) == 1:
        return [*comparison([each.entry for each in done], study.metric)]
    entries = [
        Entry(cell.method, entry.setting + cell.name.removeprefix(cell.method), entry.outcome)
        for cell, entry in ((each.cell, each.entry) for each in done)
    ]
    return [*comparison(entries, study.metric, study.against)]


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
    panels = _grouped(done, lambda each: _panel(each.cell, each.plan))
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
    return blocks + _table(study, done)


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


def _setting(plan: Plan) -> str:
    return setting_of(plan.task.name, plan.identity.shots)


def _panel(cell: Cell, plan: Plan) -> str:
    return _setting(plan) if cell.varied else plan.task.name


def _x(cell: Cell, plan: Plan) -> Any:
    shots = plan.identity.shots
    return next(iter(cell.varied.values()), shots and shots[-1] / sum(shots))


def _mean_tokens(plan: Plan) -> float:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(plan.inputs.checkpoint.folder)
    texts = [" ".join(sides(text)) for split in plan.inputs.splits.values() for text in split.train.texts]
    return fmean(map(len, tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]))

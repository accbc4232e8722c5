"""`--search auto`: from the middle of the grid, one key at a time, each trial racing the best so far.

docs/performance.md says how these rules were chosen and tested. Changing one calls for a new test on tasks
that played no part in the change.
"""

from collections.abc import Generator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from search_spaces.axes import Axis, Range, is_integer
from search_spaces.grid import Grid
from sweep.ledger import Record, winner_of
from trainables.config import TrialConfig
from trainables.ranking import Evaluation, best_evaluation, merit

CONVERGED_LOSS = 0.05
_GRACE = 20  # updates before a trial is judged
_ALIKE = 0.1  # the share by which the losses of two runs may differ
_SLOWER, _HEAD_START = 1.5, 3  # a run with this much more training loss gets this many times the updates
_RANGE_POINTS = 5
_LIMITS = ("max_steps", "epochs", "patience", "stop_after")  # a run that stops itself can have the most
_RATES = ("backbone_lr", "lr")


def auto_search(grid: Grid) -> Generator[list[TrialConfig], list[Record], None]:
    axes = _axes(grid)
    choice = {key: values[len(values) // 2 if _is_ordered(values) else 0] for key, values in axes.items()}

    def config(**change: Any) -> TrialConfig:
        return stopping_itself(grid.config(choice | change))

    tried = {config()}
    best = winner_of((yield [config()]))
    for key, values in axes.items():
        seen = {choice[key]}
        while candidates := _next_values(values, choice[key], seen):
            seen.update(candidates)
            fresh = {point: value for value in candidates if (point := config(**{key: value})) not in tried}
            if not fresh:
                continue
            tried.update(fresh)
            rival, records = best, (yield list(fresh))
            best = winner_of([rival, *records] if rival else records)
            for record, value in zip(records, fresh.values(), strict=True):
                if record is best:
                    choice[key] = value
            if rival and all(_alike(record.curve, rival.curve) for record in records):
                break


def stopping_itself(config: TrialConfig) -> TrialConfig:
    return config.model_copy(update={"converged_loss": config.converged_loss or CONVERGED_LOSS}).canonical()


def most_trials(grid: Grid) -> int:
    return int(min(1 + sum(len(values) - 1 for values in _axes(grid).values()), grid.size))


def loses_race(curve: Sequence[Evaluation], rival: Sequence[Evaluation], metric: str) -> bool:
    """Whether a run so far only retraces its rival, or has no better checkpoint than that had by now."""
    latest = curve[-1]
    if latest.step < _GRACE:
        return False
    if _alike(curve, rival):
        return True
    level = _up_to(rival, latest.step)
    if level and latest.train["class"] > max(_SLOWER * level[-1].train.get("class", 0), CONVERGED_LOSS):
        level = _up_to(rival, latest.step // _HEAD_START)
    return bool(level) and _merit(curve, metric) <= _merit(level, metric)


def _alike(curve: Sequence[Evaluation], rival: Sequence[Evaluation]) -> bool:
    """Both losses agree where the runs are first judged. Later, even a rounding error would part them."""
    ours, theirs = (next((each for each in run if each.step >= _GRACE), None) for run in (curve, rival))
    if not ours or not theirs or ours.step != theirs.step:
        return False
    pairs = (ours.dev["loss"], theirs.dev["loss"]), (ours.train["class"], theirs.train["class"])
    return all(abs(a - b) <= _ALIKE * b for a, b in pairs)


def _up_to(curve: Sequence[Evaluation], step: int) -> list[Evaluation]:
    return [evaluation for evaluation in curve if evaluation.step <= step]


def _merit(curve: Sequence[Evaluation], metric: str) -> float:
    return merit(best_evaluation(curve, metric).dev, metric)


def _axes(grid: Grid) -> dict[str, list[Any]]:
    """The values worth trying. Kinds of method come first, since they decide what the numbers mean."""
    axes = {key: _values(key, axis) for key, axis in grid.swept.items()}
    for key in axes.keys() & _LIMITS:
        unlimited = [value for value in axes[key] if value is None or (key == "patience" and value == 0)]
        axes[key] = unlimited or axes[key][-1:]
    if "weight_decay" in axes and all(_barely_decays(point) for point in grid.points):
        axes["weight_decay"] = axes["weight_decay"][:1]
    return dict(sorted(axes.items(), key=lambda item: (_is_ordered(item[1]), item[0] not in _RATES, item[0])))


def _barely_decays(config: TrialConfig) -> bool:
    """Over the whole run, no weight would shrink by 1%."""
    rate = max(config.lr, config.backbone_lr or 0)
    return config.max_steps is not None and rate * config.weight_decay * config.max_steps < 0.01


def _values(key: str, axis: Axis) -> list[Any]:
    if not isinstance(axis, Range):
        return sorted(axis) if _is_ordered(axis) else list(axis)
    spread = (np.geomspace if axis.log else np.linspace)(axis.low, axis.high, _RANGE_POINTS)
    inner = [round(value) if is_integer(key) else float(f"{value:.6g}") for value in spread.tolist()]
    return sorted(set(inner))


def _is_ordered(values: Sequence[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _next_values(values: list[Any], best: Any, seen: set[Any]) -> list[Any]:
    """Every kind at once. Of numbers, the two ends, then the middle of each gap beside the best."""
    if not _is_ordered(values):
        return [value for value in values if value not in seen]
    if ends := [value for value in (values[0], values[-1]) if value not in seen]:
        return ends
    known = [i for i, value in enumerate(values) if value in seen]
    gaps = [(a, b) for a, b in pairwise(known) if b - a > 1 and best in (values[a], values[b])]
    return [values[(a + b) // 2] for a, b in gaps]

"""Methods side by side: their scores, and whether their differences are real."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np

from sweep.reports.blocks import Table
from sweep.reports.outcome import Outcome
from sweep.reports.significance import FEWEST_SEEDS, Difference
from sweep.summary import Spread, spreads
from trainables.errors import InputError, unknown_name

_AVERAGE = "average"
UNCOUNTED = ("loss", "map")  # resampling works on counts of right and wrong


@dataclass(frozen=True)
class Entry:
    method: str
    setting: str  # the rows: a task and its shots
    outcome: Outcome

    def metric(self, asked: str | None) -> str:
        summary = self.outcome.summary
        if not summary.test:
            raise InputError(
                f"{self.outcome.path} has no test scores. Run sweep.final on it, or give it --test."
            )
        if asked and asked not in (known := summary.test.keys() - {"loss"}):
            raise unknown_name(f"metric of {summary.task}", asked, known)
        return asked or summary.metric

    def spread(self, metric: str) -> Spread:
        return spreads([seed.test or {} for seed in self.outcome.summary.seeds])[metric]


def entries_of(outcomes: Sequence[Outcome]) -> list[Entry]:
    """Named by as much as it takes to tell them apart."""
    summaries = [outcome.summary for outcome in outcomes]
    one_model = len({summary.model for summary in summaries}) == 1
    methods = [s.space if one_model else f"{s.space}, {s.model.rpartition('/')[2]}" for s in summaries]
    settings = [setting_of(summary.task, summary.shots) for summary in summaries]
    for longer in ([outcome.path.name for outcome in outcomes], [str(outcome.path) for outcome in outcomes]):
        cells = list(zip(methods, settings, strict=True))
        uses = Counter(cells)
        methods = [name if uses[cell] > 1 else cell[0] for cell, name in zip(cells, longer, strict=True)]
    return list(map(Entry, methods, settings, outcomes))


def setting_of(task: str, shots: Sequence[int] | None) -> str:
    if not shots:
        return task
    return f"{task} ({shots[0] if len(set(shots)) == 1 else '+'.join(map(str, shots))})"


def comparison(
    entries: Sequence[Entry], metric: str | None = None, against: Sequence[str] = (), all_pairs: bool = False
) -> list[Table]:
    """Each method is set against the nearest of `against` before it, or else the first of them."""
    cells = {(entry.method, entry.setting): entry for entry in entries}
    methods, settings = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    metrics = {entry.setting: entry.metric(metric) for entry in reversed(entries)}
    for name in set(against) - set(methods):
        raise unknown_name("method", name, methods)
    pairs, baseline = [], (against or methods)[0]
    for method in methods:
        baseline = method if method in against else baseline
        pairs += [(method, baseline)] * (method != baseline)
    if all_pairs:
        pairs = [(later, earlier) for earlier, later in combinations(methods, 2)]
    scores = _scores(cells, methods, settings, metrics)
    return [scores, _differences(cells, pairs, settings, metrics)] if pairs else [scores]


Cells = dict[tuple[str, str], Entry]


def _scores(cells: Cells, methods: list[str], settings: list[str], metrics: dict[str, str]) -> Table:
    rows, data, several = [], [], len(settings) > 1
    for method in methods:
        found = {s: cells[method, s].spread(metrics[s]) for s in settings if (method, s) in cells}
        average = (
            f"{100 * fmean(each.mean for each in found.values()):.1f}" if len(found) == len(settings) else "-"
        )
        rows.append(
            [method, *(shown(found[s]) if s in found else "-" for s in settings), *[average] * several]
        )
        data += [
            {
                "method": method,
                "task": s,
                "metric": metrics[s],
                "seeds": len(cells[method, s].outcome.summary.seeds),
            }
            | {"mean": spread.mean, "std": spread.std}
            for s, spread in found.items()
        ]
    header = ["method", *(f"{s} {metrics[s]}" for s in settings), *["average"] * several]
    note = (
        "Percent: the mean ± the sample standard deviation over seeds. In brackets: training rows per class."
    )
    return Table("Test scores", header, rows, note, data=data)


def shown(spread: Spread) -> str:
    return f"{100 * spread.mean:.1f}" + ("" if spread.std is None else f" ± {100 * spread.std:.1f}")


def _differences(
    cells: Cells, pairs: list[tuple[str, str]], settings: list[str], metrics: dict[str, str]
) -> Table:
    found = [(*pair, *each) for pair in pairs for each in _pair(cells, *pair, settings, metrics)]
    count, rows, data = sum(difference.can_tell for *_, difference in found), [], []
    for method, baseline, setting, difference in found:
        facts: dict[str, Any] = {
            "method": method,
            "task": setting,
            "against": baseline,
            "seeds": None if setting == _AVERAGE else difference.seeds,
        }
        facts["mean"], verdict = difference.value, ["-", "-", "cannot tell: too few seeds"]
        if difference.can_tell:
            (low, high), p = difference.interval(count), difference.p_value(count)
            facts |= {"low": low, "high": high, "p": p}
            word = "not shown" if p >= 0.05 else "better" if difference.value > 0 else "worse"
            verdict = [f"{100 * low:+.1f} to {100 * high:+.1f}", "<0.001" if p < 0.001 else f"{p:.3f}", word]
        seeds = "" if setting == _AVERAGE else str(difference.seeds)  # they differ between tasks
        rows.append([method, baseline, setting, seeds, f"{100 * difference.value:+.1f}", *verdict])
        data.append(facts)
    note = (
        f"Points, allowing for other seeds and other test rows. Intervals and p-values are corrected for "
        f"{count} comparison{'s' * (count != 1)}. It takes {FEWEST_SEEDS} shared seeds to tell."
        if found
        else "Nothing is paired: no method shares a task and shots with the one that it is set against."
    )
    header = ["method", "against", "task", "seeds", "difference", "95% interval", "p", "verdict"]
    return Table("Paired differences", header, rows, note, words=3, data=data)


def _pair(
    cells: Cells, method: str, baseline: str, settings: list[str], metrics: dict[str, str]
) -> Iterator[tuple[str, Difference]]:
    shared = [s for s in settings if (method, s) in cells and (baseline, s) in cells]
    parts = [_difference(cells[method, s].outcome, cells[baseline, s].outcome, metrics[s]) for s in shared]
    yield from zip(shared, parts, strict=True)
    if len(parts) > 1:
        by_task = defaultdict(list)
        for setting, part in zip(shared, parts, strict=True):
            by_task[cells[method, setting].outcome.summary.task].append(part)
        yield _AVERAGE, Difference.average(list(by_task.values()))


def _difference(ours: Outcome, theirs: Outcome, metric: str) -> Difference:
    if metric in UNCOUNTED:
        raise InputError(f"Differences in {metric} cannot be resampled. Pass --metric macro_f1.")
    seeds, both = [seed for seed in ours.tested if seed in theirs.tested], f"{ours.path} and {theirs.path}"
    if not seeds:
        raise InputError(f"Cannot pair {both}: they share no seed. Run both with the same --seeds.")
    for seed in seeds:
        a, b = ours.tested[seed], theirs.tested[seed]
        same = {"test": a.texts == b.texts and np.array_equal(a.truth, b.truth)}
        if seed in ours.winners and seed in theirs.winners:
            origins = ours.winners[seed].provenance, theirs.winners[seed].provenance
            same |= {
                part: origins[0][f"{part}_rows"] == origins[1][f"{part}_rows"] for part in ("train", "dev")
            }
        if differing := [part for part in same if not same[part]]:
            raise InputError(
                f"Cannot pair {both}: seed {seed} saw different {' and '.join(differing)} rows. "
                "Run both on the same data."
            )
    runs, rivals = ([each.tested[seed] for seed in seeds] for each in (ours, theirs))
    return Difference.of(runs, rivals, metric, ours.multilabel)

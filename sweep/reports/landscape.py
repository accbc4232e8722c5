"""What the search found: where the dev scores are high, and which settings decide that."""

import warnings
from collections import defaultdict
from statistics import fmean
from typing import Any

import numpy as np

from sweep.reports.blocks import Table, value_text
from sweep.reports.outcome import Outcome

_MOST_VALUES = 8  # along a side of the heat map; more numbers than that are binned


def search_blocks(outcome: Outcome) -> list[Table]:
    column = f"dev_{outcome.summary.metric}"
    trials = [trial for trial in outcome.trials if trial.get(column) is not None]
    keys = [key for key in outcome.summary.swept if len({value_text(trial[key]) for trial in trials}) > 1]
    if not keys:
        return []
    by_seed = defaultdict(list)
    for trial in trials:
        by_seed[trial["seed"]].append(trial[column])
    # Some seeds' dev rows are easier, and a search need not try the same configs on each.
    ease = {
        seed: fmean(scores) - fmean(trial[column] for trial in trials) for seed, scores in by_seed.items()
    }
    scores = [trial[column] - ease[trial["seed"]] for trial in trials]
    places = {key: _places([trial[key] for trial in trials]) for key in keys}
    if len(keys) == 1:
        return [_heat_map(places, scores, outcome.summary.metric)]
    shares = _importances(places, scores)
    note = "Optuna's fANOVA on the dev scores: each key's share of what the keys explain alone."
    rows = [[key, f"{share:.0%}"] for key, share in shares.items()]
    leading = {key: places[key] for key in list(shares or keys)[:2]}
    return [
        _heat_map(leading, scores, outcome.summary.metric),
        Table(
            "Which settings mattered",
            ["key", "importance"],
            rows,
            note if shares else "None: every config scored the same.",
            shades=[[share] for share in shares.values()],
        ),
    ]


Places = tuple[list[str], list[int]]  # the names along an axis, and each trial's place among them


def _places(values: list[Any]) -> Places:
    numeric = all(type(value) in (int, float) for value in values)
    names = list(dict.fromkeys(map(value_text, sorted(values) if numeric else values)))
    if not numeric or len(names) <= _MOST_VALUES:
        return names, [names.index(value_text(value)) for value in values]
    groups = np.array_split(np.unique(values), _MOST_VALUES)
    names = [f"{group[0]:.3g} to {group[-1]:.3g}" for group in groups]
    return names, np.searchsorted([group[-1] for group in groups], values).tolist()


def _means(places: dict[str, Places], scores: list[float]) -> dict[tuple[int, ...], float]:
    cells = defaultdict(list)
    for *cell, score in zip(*(own for _, own in places.values()), scores, strict=True):
        cells[tuple(cell)].append(score)
    return {cell: fmean(own) for cell, own in cells.items()}


def _heat_map(places: dict[str, Places], scores: list[float], metric: str) -> Table:
    means, (down, *across) = _means(places, scores), places
    low, span = min(means.values()), np.ptp(list(means.values())) or 1
    columns = {f"{key} {name}": (i,) for key in across for i, name in enumerate(places[key][0])}
    cells = [
        [means.get((row, *rest)) for rest in columns.values() or [()]] for row in range(len(places[down][0]))
    ]
    return Table(
        "The search",
        [down, *(columns or [metric])],
        [
            [name, *("" if mean is None else f"{mean:.1%}" for mean in row)]
            for name, row in zip(places[down][0], cells, strict=True)
        ],
        f"Mean dev {metric} of the trials at each point, with the seeds' levels evened out. A pruned "
        "trial counts with its best so far.",
        shades=[[0 if mean is None else (mean - low) / span for mean in row] for row in cells],
    )


def _importances(places: dict[str, Places], scores: list[float]) -> dict[str, float]:
    """Highest first."""
    means = _means(places, scores)
    if np.ptp(list(means.values())) < 1e-9:
        return {}
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    spans: Any = {key: optuna.distributions.IntDistribution(0, len(places[key][0]) - 1) for key in places}
    study = optuna.create_study()
    study.add_trials(
        optuna.trial.create_trial(
            params=dict(zip(places, cell, strict=True)), distributions=spans, value=mean
        )
        for cell, mean in means.items()
    )
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=16, max_depth=8, seed=0)
        return optuna.importance.get_param_importances(study, evaluator=evaluator)

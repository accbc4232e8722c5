"""Which run becomes the sweep's model. Only search trials have a say, so test rows have none."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from sweep.ledger import Record
from trainables.config import TrialConfig

_MOST_GROWTH = 2
FEWEST_REFIT_UPDATES = 40  # of the model, where a budget has cut its config's trials short


def best_on_average(trials: Sequence[Record]) -> list[Record]:
    """The trials of the config with the best mean dev scores, of those that most seeds have tried.

    One fold's dev rows are a handful, but all folds' together are every row. Some folds are easier than
    others, so each config is measured against the most tried one, on the seeds that have both.
    """
    usable = [record for record in trials if not record.failed]
    limits = {record.config.stop_after for record in usable if not record.out_of_time}
    longest = max(limits, key=lambda limit: limit or math.inf, default=None)
    by_config: dict[TrialConfig, dict[int, Record]] = defaultdict(dict)
    for record in usable:
        uncut = {"stop_after": longest} if record.out_of_time else {}
        by_config[record.config.model_copy(update=uncut)][record.seed] = record
    usual = max(by_config.values(), key=len)

    def standing(runs: dict[int, Record]) -> tuple[bool, bool, float, float, str]:
        pairs = [(runs[seed].best.dev, usual[seed].best.dev) for seed in runs if seed in usual]
        first = next(iter(runs.values()))
        gain, loss = (
            fmean([a[name] - b[name] for a, b in pairs] or [0]) for name in (first.config.metric, "loss")
        )
        finished = any(record.status == "complete" for record in runs.values())
        return finished, len(pairs) > len(usual) / 2, round(gain, 6), -loss, first.key

    return list(max(by_config.values(), key=standing).values())


def refit_config(trials: Sequence[Record], rows: int, all_rows: int, fewest: int = 0) -> TrialConfig:
    """The trials' config for more rows, each of which it sees as often as they did, within reason."""
    config, updates = trials[0].config, fmean(trial.best.step for trial in trials) * growth(rows, all_rows)
    if any(trial.out_of_time and trial.best is trial.curve[-1] for trial in trials):
        updates = max(updates, fewest)
    return config.ending_at(min(round(updates), config.total_steps(all_rows)))


def growth(rows: int, all_rows: int) -> float:
    return min(all_rows / rows, _MOST_GROWTH)

"""Which run becomes the sweep's model. Only search trials have a say, so test rows have none."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from sweep.ledger import Record
from trainables.config import TrialConfig
from trainables.ranking import merit

_MOST_GROWTH = 2
FEWEST_REFIT_UPDATES = 40  # of the model, where a budget has cut its config's trials short


def best_on_average(trials: Sequence[Record]) -> list[Record]:
    """The trials of the config with the best mean dev scores, of those that the most seeds have tried.

    One fold's dev rows are a handful, but all folds' together are every row.
    """
    by_config: dict[TrialConfig, list[Record]] = defaultdict(list)
    for record in trials:
        if not record.failed:
            by_config[record.config.model_copy(update={"stop_after": None})].append(record)

    def standing(records: list[Record]) -> tuple[bool, int, float, str]:
        metric = records[0].config.metric
        means = {name: fmean(record.best.dev[name] for record in records) for name in (metric, "loss")}
        finished = any(record.status == "complete" for record in records)
        return finished, len({record.seed for record in records}), merit(means, metric), records[0].key

    return max(by_config.values(), key=standing)


def refit_config(trials: Sequence[Record], rows: int, all_rows: int, fewest: int = 0) -> TrialConfig:
    """The trials' config for more rows, each of which it sees as often as they did, within reason."""
    config, updates = trials[0].config, fmean(trial.best.step for trial in trials) * growth(rows, all_rows)
    if any(trial.out_of_time and trial.best is trial.curve[-1] for trial in trials):
        updates = max(updates, fewest)
    return config.ending_at(min(round(updates), config.total_steps(all_rows)))


def growth(rows: int, all_rows: int) -> float:
    return min(all_rows / rows, _MOST_GROWTH)

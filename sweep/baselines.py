"""What a sweep's score is set against: guessing the commonest class, and the model before any training."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import BaseModel

from sweep.data.draw import fixed_sample
from sweep.ledger import Record
from sweep.plan import Plan
from trainables.config import TrialConfig
from trainables.metrics import score
from trainables.prompts import PROMPTS
from trainables.rows import NO_ROWS, Rows, membership
from trainables.trial import Job

_ZERO_SHOT_ROWS = 200  # all test rows would take as long as a final run's


class Baselines(BaseModel, frozen=True):
    majority: dict[str, float]
    zero_shot: dict[str, float] | None  # None where the labels have no words or the model no head
    zero_shot_rows: int


@dataclass
class BaselineRun:
    plan: Plan
    _record: Record | None = None

    @cached_property
    def rows(self) -> Rows:
        """For the zero-shot run; none if there is no such run."""
        plan = self.plan
        if not (plan.tests and self._config) or plan.identity.endpoint:
            return NO_ROWS
        in_folds = plan.own and plan.protocol == "folds"
        return fixed_sample(
            plan.own.rows("train") if plan.own and in_folds else plan.split.test, _ZERO_SHOT_ROWS
        )

    def flow(self) -> Generator[list[Job], list[Record], None]:
        if self.rows and self._config:
            trial = self.plan.inputs.refit(next(iter(self.plan.grids)), self._config, self.plan.split.train)
            [self._record] = yield [
                Job(trial, self.plan.allocation.cpus, self.rows.texts, stop_at=0, is_baseline=True)
            ]

    def result(self) -> Baselines | None:
        plan, classes = self.plan, len(self.plan.task.labels)
        if not plan.tests:
            return None
        splits = plan.inputs.splits.values()
        labels = sum((split.test.labels for split in splits), ())
        commonest = membership(labels, classes).sum(0).argmax()
        majority = score(labels, np.tile(2 * np.eye(classes)[commonest] - 1, (len(labels), 1)))
        del majority["loss"]
        zero_shot = self._record.test if self._record else None
        return Baselines(
            majority=majority, zero_shot=zero_shot, zero_shot_rows=len(self.rows) if zero_shot else 0
        )

    @cached_property
    def _config(self) -> TrialConfig | None:
        """The task's own template, which a method may have rearranged, with the sweep's label words."""
        task, first = self.plan.task, self.plan.grid.points[0]
        has_words = PROMPTS[first.prompt].reads_mask and not first.search_label_words
        if task.search_label_words and not has_words:
            return None
        words = first.label_words if has_words else task.label_words
        prompt = {"template": task.template, "label_words": words, "max_length": first.max_length}
        return TrialConfig.model_validate(prompt | {"max_steps": 0})

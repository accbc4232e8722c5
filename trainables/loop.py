"""The training loop of every method."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from trainables.backbone import Backbone
from trainables.classifier import Classifier
from trainables.label_words import with_label_words
from trainables.objective import Objective
from trainables.optimizer import Optimizer
from trainables.ranking import Evaluation, best_evaluation
from trainables.rows import Label, Text, rarest_labels
from trainables.sampling import batches
from trainables.trial import Trial

Scorer = Callable[[Sequence[Label], np.ndarray], dict[str, float]]

_CONVERGED_PATIENCE = 20  # updates


class Diverged(ArithmeticError):
    """The model's output is no longer finite."""


class Training:
    """One trial, advanced an evaluation at a time so that a scheduler can end it in between.

    With `keep_best` the classifier ends with the weights of its best evaluation, at the cost of a spare copy.
    `stop_at` ends the run at that update, and `seconds` at the first one past that time. A refit has no dev
    rows, and so no scores.
    """

    def __init__(
        self,
        backbone: Backbone,
        trial: Trial,
        score: Scorer,
        *,
        keep_best: bool = False,
        stop_at: int | None = None,
        seconds: float | None = None,
        targets: np.ndarray | None = None,
    ) -> None:
        self._deadline = math.inf if seconds is None else time.perf_counter() + seconds
        backbone.reset()
        config = with_label_words(backbone, trial.config, trial.train, trial.precision)
        torch.manual_seed(trial.seed)
        self.classifier = Classifier(backbone, config, trial.precision)
        self.dev_logits: np.ndarray | None = None  # at the best evaluation, or at `stop_at`
        self.curve: list[Evaluation] = []
        self.done = self.out_of_time = False
        self.quickest: dict[str, float] = {}  # `seconds_per_update`, and `seconds_per_row` of an evaluation

        rows = len(trial.train)
        self._trial, self._score, self._keep_best = trial, score, keep_best
        self._step, self._stop_at = 0, stop_at
        self._last_step = config.last_step(rows) if stop_at is None else stop_at
        self._interval = config.eval_every or config.steps_per_epoch(rows)
        self._objective = Objective(self.classifier, trial.train, targets)
        self._optimizer = Optimizer(self._objective, config.total_steps(rows))
        # Separate streams, so that methods which differ in their losses still see the same batches.
        order_rng, self._loss_rng = np.random.default_rng(trial.seed).spawn(2)
        classes = rarest_labels(self._objective.labels)
        self._batches = batches(classes, config.batch_size, config.sampling_power, order_rng)
        self._weights = [parameter for parameter in self.classifier.parameters() if parameter.requires_grad]
        self._best_weights: list[Tensor] = []

    def advance(self) -> Evaluation:
        """Train up to the next dev evaluation."""
        config, dev = self._trial.config, self._trial.dev
        losses = self._train(min(self._interval, self._last_step - self._step))
        logits = self._predict(dev.texts) if dev else None
        if not np.isfinite([*losses.values(), 0 if logits is None else logits.sum()]).all():
            raise Diverged(f"the loss was no longer finite by update {self._step}")

        scores = {} if logits is None else self._score(dev.labels, logits)
        self.curve.append(latest := Evaluation(step=self._step, dev=scores, train=losses))
        best = best_evaluation(self.curve, config.metric)
        if best is latest or self._stop_at is not None:
            self.dev_logits = logits
        stale = sum(evaluation.step > best.step for evaluation in self.curve)
        fitted = losses.get("class", math.inf) < config.converged_loss
        converged = fitted and self._step - best.step >= _CONVERGED_PATIENCE
        self.done = self._step == self._last_step or 0 < config.patience <= stale or converged
        if self._keep_best and best is latest and not self.done:
            self._save_weights()
        elif self._keep_best and best is not latest and self.done:
            self._restore_weights()
        return latest

    def _predict(self, texts: tuple[Text, ...]) -> np.ndarray:
        started = time.perf_counter()
        logits = self.classifier.predict(texts)
        self._note_time("seconds_per_row", started, len(texts))
        return logits

    def _train(self, steps: int) -> dict[str, float]:
        self._objective.train()
        accumulation = self._trial.config.accumulation
        history: dict[str, list[Tensor]] = defaultdict(list)
        for _ in range(steps):
            started = time.perf_counter()
            for batch in islice(self._batches, accumulation):
                losses = self._objective(batch, self._loss_rng)
                self._optimizer.backward(losses["total"])
                for name, loss in losses.items():
                    history[name].append(loss.detach())  # read later, so that a GPU need not wait each step
            self._optimizer.step()
            self._step += 1
            self._note_time("seconds_per_update", started)
            if self._step < self._last_step and time.perf_counter() > self._deadline:
                self._last_step, self.out_of_time = self._step, True
                break
        self._optimizer.settle()
        return {name: torch.stack(values).mean().item() for name, values in history.items()}

    def _note_time(self, name: str, started: float, count: int = 1) -> None:
        self.quickest[name] = min(self.quickest.get(name, math.inf), (time.perf_counter() - started) / count)

    def _save_weights(self) -> None:
        self._best_weights.clear()  # first, so that two spare copies never coexist
        self._best_weights += [parameter.detach().clone() for parameter in self._weights]

    @torch.no_grad()
    def _restore_weights(self) -> None:
        for parameter, best in zip(self._weights, self._best_weights, strict=True):
            parameter.copy_(best)
        self.classifier.round_weights()

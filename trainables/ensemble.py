"""PET: a model for each of several templates, distilled into one where there are unlabelled texts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from trainables.backbone import Backbone
from trainables.class_loss import decisions, probabilities
from trainables.classifier import Classifier
from trainables.config import TrialConfig
from trainables.label_words import with_label_words
from trainables.loop import Scorer, Training
from trainables.ranking import Evaluation
from trainables.rows import NO_ROWS, Rows, Text, is_multilabel, membership
from trainables.trial import Trial

_TEMPERATURE = 2  # softens the ensemble's labels, as in PET


@dataclass(frozen=True)
class Ensemble:
    """Its members take turns in one backbone."""

    backbone: Backbone
    config: TrialConfig
    precision: str
    weights: list[dict[str, Tensor]]

    def members(self) -> Iterator[Classifier]:
        """Each holds only until the next is asked for."""
        for config, weights in zip(self.config.members(), self.weights, strict=True):
            member = Classifier(self.backbone, config, self.precision)
            member.load_state_dict(weights)
            member.round_weights()
            yield member

    def predict(self, texts: tuple[Text, ...]) -> np.ndarray:
        return np.mean([member.predict(texts) for member in self.members()], axis=0)


class EnsembleTraining:
    """Stands in for `Training`. The members train to the end, so the ensemble is evaluated once."""

    def __init__(self, backbone: Backbone, trial: Trial, score: Scorer) -> None:
        backbone.reset()
        config = with_label_words(backbone, trial.config, trial.train, trial.precision)
        self._trial, self._score = trial, score
        self.classifier = Ensemble(backbone, config, trial.precision, [])
        self.curve: list[Evaluation] = []
        self.dev_logits: np.ndarray | None = None
        self.done = self.out_of_time = False
        self.quickest: dict[str, float] = {}

    def advance(self) -> Evaluation:
        trial, ensemble = self._trial, self.classifier
        updates, ends = trial.config.last_step(len(trial.train)), []
        for place, config in enumerate(ensemble.config.members()):
            own = replace(trial, config=config.ending_at(updates), dev=NO_ROWS, seed=trial.seed + place)
            ends.append((member := Training(ensemble.backbone, own, self._score)).advance())
            weights = member.classifier.state_dict()
            ensemble.weights.append({name: weight.to("cpu", copy=True) for name, weight in weights.items()})
        self.dev_logits = ensemble.predict(trial.dev.texts) if trial.dev else None
        scores = {} if self.dev_logits is None else self._score(trial.dev.labels, self.dev_logits)
        losses = {name: float(np.mean([end.train[name] for end in ends])) for name in ends[0].train}
        self.curve, self.done = [Evaluation(step=updates, dev=scores, train=losses)], True
        return self.curve[0]


def start_training(
    backbone: Backbone, trial: Trial, score: Scorer, **options: Any
) -> Training | EnsembleTraining:
    if not trial.config.ensemble:
        return Training(backbone, trial, score, **options)
    if not trial.unlabelled:
        return EnsembleTraining(backbone, trial, score)

    teachers = EnsembleTraining(backbone, replace(trial, dev=NO_ROWS), score)
    teachers.advance()
    multilabel = is_multilabel(trial.train.labels)
    soft = probabilities(teachers.classifier.predict(trial.unlabelled) / _TEMPERATURE, multilabel)
    guesses = [np.flatnonzero(row).tolist() for row in decisions(soft, multilabel)]
    guessed = Rows(trial.unlabelled, tuple(tuple(row) if multilabel else row[0] for row in guesses))
    targets = np.vstack([membership(trial.train.labels, soft.shape[1]), soft])
    # As many updates and evaluations as a member's, though it has more rows.
    config, rows = teachers.classifier.config.members()[0], len(trial.train)
    same_length = {
        "max_steps": config.total_steps(rows),
        "eval_every": config.eval_every or config.steps_per_epoch(rows),
    }
    student = replace(trial, config=config.model_copy(update=same_length), train=trial.train + guessed)
    del teachers  # their weights
    return Training(backbone, student, score, targets=targets, **options)

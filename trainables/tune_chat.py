"""A chat model as a Ray Tune trainable. It learns nothing, so a job is one step."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from ray import tune

from trainables.chat import Chat
from trainables.metrics import score
from trainables.ranking import Evaluation, merit
from trainables.rows import NO_ROWS
from trainables.trial import Job, Report

_REPLIES_KEPT, _LONGEST_REPLY = 3, 1000


class Asker(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": config["placement"].cpus}])

    def setup(self, config: dict[str, Any], chat: Chat) -> None:  # type: ignore[override]
        self._chat = chat
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._job: Job = new_config["job"]
        return True

    def step(self) -> dict[str, Any]:
        job, trial, started = self._job, self._job.trial, time.perf_counter()
        # Shuffled, since rows that come class by class would teach the model to answer in runs.
        order = np.random.default_rng(trial.seed).permutation(len(trial.train)).tolist()
        examples = trial.train.take(order) if trial.config.demonstrations else NO_ROWS

        def classify(texts: tuple) -> tuple[np.ndarray, list[str]]:
            order = np.random.default_rng(trial.seed).permutation(len(texts))
            logits, faulty = self._chat.classify([texts[i] for i in order], examples, trial.config.max_length)
            return logits[np.argsort(order)], faulty

        scores = score(trial.dev.labels, classify(trial.dev.texts)[0]) if trial.dev else {}
        report = Report((Evaluation(step=0, dev=scores),), True, 0, {"threads": str(job.threads)})
        if job.test_texts:
            logits, faulty = classify(job.test_texts)
            replies = tuple(reply[:_LONGEST_REPLY] for reply in faulty[:_REPLIES_KEPT])
            report = replace(report, test_logits=logits, unparsed_replies=replies)
        report = replace(report, seconds=time.perf_counter() - started)
        return {"done": True, "merit": merit(scores, trial.config.metric), "report": report}

"""The tuned peer: a grid search and its test runs with the Hugging Face Trainer on Ray Tune.

It pads per batch, has promptsweep's precision and allocator setting, uses fused AdamW, reuses actors, keeps
the model in each, and writes no checkpoints. It takes the options of `sweep.run` and prints JSON.
"""

import argparse
import copy
import json
import os
import sys
import tempfile
from contextlib import redirect_stdout
from functools import cache
from typing import Any

import numpy as np
import torch
from ray import tune

from benchmarks.commands import plan_of
from sweep.local_ray import local_ray
from sweep.plan import Plan
from trainables.device import default_device, prepare_process
from trainables.ranking import merit
from trainables.rows import Rows
from trainables.trial import Trial


class _Run:
    """Not a tuple or a dictionary, which Tune would flatten into columns."""

    def __init__(self, trial: Trial, test: Rows | None = None) -> None:
        self.trial, self.test = trial, test


def train(config: dict[str, Any]) -> None:
    from benchmarks.trainer_sweep import scores_of  # by name, so that an actor keeps this module's cache

    prepare_process(default_device())
    tune.report(scores_of(config["folder"], config["run"].trial, config["run"].test))


def scores_of(folder: str, trial: Trial, test: Rows | None) -> dict[str, float]:
    from transformers import Trainer, TrainingArguments

    from benchmarks.stock import PREDICTION_BATCH, StockMethod

    pretrained, model, tokenizer = _loaded(folder)
    model.load_state_dict(pretrained.state_dict())
    config = trial.config
    method = StockMethod(model, tokenizer, config, trial.train, trial.precision)

    def collate(items: list[Any]) -> dict[str, Any]:
        return {"batch": np.array(items)} if isinstance(items[0], int) else {"rows": items}

    def score(rows: Rows) -> dict[str, float]:
        logits = torch.as_tensor(trainer.predict(method.layout.encode(rows.texts)).predictions)
        labels = torch.tensor(rows.labels)
        loss = torch.nn.functional.cross_entropy(logits, labels)
        return {"accuracy": (logits.argmax(1) == labels).double().mean().item(), "loss": loss.item()}

    arguments = TrainingArguments(  # the method itself runs the model under autocast
        max_steps=config.total_steps(len(trial.train)),
        per_device_train_batch_size=config.batch_size,
        per_device_eval_batch_size=PREDICTION_BATCH,
        lr_scheduler_type=config.schedule,
        max_grad_norm=config.max_grad_norm,
        seed=trial.seed,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        remove_unused_columns=False,
        use_cpu=not torch.cuda.is_available(),
        dataloader_pin_memory=False,
    )
    indices: Any = list(range(len(trial.train)))
    trainer: Any = Trainer(method, arguments, collate, indices, optimizers=(method.adamw(), None))
    trainer.train()
    scores = {"merit": merit(score(trial.dev), "accuracy"), "updates": trainer.state.global_step}
    return scores | (score(test) if test else {})


@cache
def _loaded(folder: str) -> tuple[Any, Any, Any]:
    from transformers import AutoModelForMaskedLM, AutoTokenizer

    pretrained = AutoModelForMaskedLM.from_pretrained(folder)
    return pretrained, copy.deepcopy(pretrained).to(default_device()), AutoTokenizer.from_pretrained(folder)


class _GridThenTest(tune.search.Searcher):
    """Queues a seed's test run once its grid is done. A second `fit` would start new actors."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.finished: list[tuple[_Run, dict[str, Any]]] = []
        self._inputs, self._points = plan.inputs, len(plan.grid.points)
        self._waiting = [
            _Run(plan.inputs.trial(seed, point)) for seed in plan.grids for point in plan.grid.points
        ]
        self._running: dict[str, _Run] = {}

    def suggest(self, trial_id: str) -> Any:
        if not self._waiting:
            return None if self._running else self.FINISHED
        self._running[trial_id] = self._waiting.pop(0)
        return {"run": self._running[trial_id]}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        run = self._running.pop(trial_id)
        self.finished.append((run, result or {}))
        of_seed = [each for each in self.finished if each[0].trial.seed == run.trial.seed]
        if len(of_seed) == self._points:
            winner = max(of_seed, key=lambda each: each[1]["merit"])[0].trial
            self._waiting.append(_Run(winner, self._inputs.splits[winner.seed].test))

    def save(self, checkpoint_path: str) -> None:
        """Nothing is resumed."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--space", "--task", "--model", "--seeds"):
        parser.add_argument(name, required=True)
    parser.add_argument("--set", action="append", default=[])
    given = parser.parse_args()
    plan = plan_of(given.space, given.task, given.model, list(map(int, given.seeds.split(","))), given.set)
    allocation, searcher = plan.allocation, _GridThenTest(plan)

    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(allocation.most_at_once)
    with (
        redirect_stdout(sys.stderr),
        local_ray(allocation.nodes[0]),
        tempfile.TemporaryDirectory() as scratch,
    ):
        tune.Tuner(
            tune.with_resources(train, {"cpu": allocation.cpus, "gpu": allocation.gpu_shares()[-1]}),
            param_space={"folder": str(plan.inputs.checkpoint.folder)},
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch, verbose=0, failure_config=tune.FailureConfig(fail_fast=True)
            ),
        ).fit()
    accuracy = np.mean([scores["accuracy"] for run, scores in searcher.finished if run.test])
    print(
        json.dumps(
            {"accuracy": accuracy, "updates": sum(scores["updates"] for _, scores in searcher.finished)}
        )
    )


if __name__ == "__main__":
    main()

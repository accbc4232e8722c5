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
from trainables.device import default_device, keep_freed_memory
from trainables.ranking import merit
from trainables.rows import Rows
from trainables.trial import Trial


def train(config: dict[str, Any]) -> None:
    from benchmarks.trainer_sweep import scores_of  # by name, so that an actor keeps this module's cache

    tune.report(scores_of(config["folder"], *config["run"].get()))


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

    keep_freed_memory()
    pretrained = AutoModelForMaskedLM.from_pretrained(folder)
    return pretrained, copy.deepcopy(pretrained).to(default_device()), AutoTokenizer.from_pretrained(folder)


class _Run:
    """Hides a trial from Tune, which would flatten it into the names of folders and columns."""

    def __init__(self, trial: Trial, test: Rows | None = None) -> None:
        self.trial, self.test = trial, test

    def get(self) -> tuple[Trial, Rows | None]:
        return self.trial, self.test


def _fit(plan: Plan, runs: list[_Run], scratch: str) -> list[tuple[Trial, dict[str, Any]]]:
    share = {"cpu": plan.allocation.cpus, "gpu": plan.allocation.gpu_shares()[-1]}
    results = tune.Tuner(
        tune.with_resources(train, share),
        param_space={"run": tune.grid_search(runs), "folder": str(plan.inputs.checkpoint.folder)},
        tune_config=tune.TuneConfig(reuse_actors=True, trial_dirname_creator=lambda trial: trial.trial_id),
        run_config=tune.RunConfig(storage_path=scratch, verbose=0),
    ).fit()
    if results.errors:
        raise results.errors[0]
    finished: list[Any] = [results[i] for i in range(len(results))]
    return [(result.config["run"].trial, result.metrics) for result in finished]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--space", "--task", "--model", "--seeds"):
        parser.add_argument(name, required=True)
    parser.add_argument("--set", action="append", default=[])
    given = parser.parse_args()
    plan = plan_of(given.space, given.task, given.model, list(map(int, given.seeds.split(","))), given.set)
    inputs = plan.inputs

    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    with (
        redirect_stdout(sys.stderr),
        local_ray(plan.allocation.machine),
        tempfile.TemporaryDirectory() as scratch,
    ):
        grid = [_Run(inputs.trial(seed, point)) for seed in plan.grids for point in plan.grid.points]
        searched = _fit(plan, grid, scratch)
        winners = {trial.seed: trial for trial, _ in sorted(searched, key=lambda run: run[1]["merit"])}
        tested = _fit(
            plan, [_Run(trial, inputs.splits[seed].test) for seed, trial in winners.items()], scratch
        )
    accuracy = np.mean([scores["accuracy"] for _, scores in tested])
    print(
        json.dumps(
            {"accuracy": accuracy, "updates": sum(scores["updates"] for _, scores in searched + tested)}
        )
    )


if __name__ == "__main__":
    main()

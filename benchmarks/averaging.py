"""Whether averaging the best trials' weights beats a refit, and what calibration does to the refit."""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.quality import DEVELOPMENT_SHOTS
from sweep.data.splits import load_splits, source_of
from sweep.data.tasks import Task, get_task
from sweep.plan import make_plan
from sweep.request import Request
from trainables.backbone import Backbone
from trainables.calibration import fit_temperature
from trainables.device import default_device, prepare_process
from trainables.loop import Training
from trainables.metrics import score
from trainables.trial import Trial

_TEST_ROWS = 400


def trained(backbone: Backbone, trial: Trial) -> Training:
    training = Training(backbone, trial, score)
    while not training.done:
        training.advance()
    return training


def compare(task: Task, seed: int) -> dict[str, float]:
    """With the first config of `auto`. Its five folds' trials are the ones that a sweep could average."""
    data = Path(os.environ["SWEEP_DATA_DIR"])
    drawn = load_splits(task, source_of(task, None, data), data, DEVELOPMENT_SHOTS[task.name], [seed])[seed]
    names = np.array(task.labels)
    plan = make_plan(
        Request(
            own={"train": pd.DataFrame({"text": drawn.train.texts, "label": names[list(drawn.train.labels)]})}
        )
    )
    assert plan.own
    inputs, config, device = plan.inputs, plan.grid.points[0], default_device()
    test = drawn.test.take(np.random.default_rng(0).permutation(len(drawn.test))[:_TEST_ROWS].tolist())
    test = replace(test, labels=tuple(map(plan.task.labels.index, names[list(test.labels)])))
    prepare_process(device)
    backbone = Backbone.load(str(inputs.checkpoint.folder), device)

    sums: dict[str, torch.Tensor] = {}
    dev_logits = []
    for fold in inputs.splits:
        training = trained(backbone, inputs.trial(fold, config))
        dev_logits.append(np.array(training.dev_logits))
        sums = {name: sums.get(name, 0) + weight for name, weight in training.classifier.state_dict().items()}
    classifier = trained(backbone, inputs.refit(seed, config, plan.own.all_rows)).classifier
    logits = {"refit": classifier.predict(test.texts)}
    folds = {name: total / len(inputs.splits) for name, total in sums.items()}
    both = {name: (folds[name] + weight) / 2 for name, weight in classifier.state_dict().items()}
    for name, weights in {"folds averaged": folds, "both averaged": both}.items():
        classifier.load_state_dict(weights)
        classifier.round_weights()
        logits[name] = classifier.predict(test.texts)

    dev_labels = sum((split.dev.labels for split in inputs.splits.values()), ())
    temperature = fit_temperature(dev_labels, np.concatenate(dev_logits))
    return {
        **{name: 100 * score(test.labels, each)["macro_f1"] for name, each in logits.items()},
        "loss": score(test.labels, logits["refit"])["loss"],
        "calibrated loss": score(test.labels, logits["refit"] / temperature)["loss"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(DEVELOPMENT_SHOTS), choices=DEVELOPMENT_SHOTS)
    runs = [(name, seed) for name in parser.parse_args().tasks for seed in (13, 21)]
    table = pd.DataFrame(
        [compare(get_task(name), seed) for name, seed in runs], pd.MultiIndex.from_tuples(runs)
    )
    print(table.round(2), "\nMeans:", table.mean().round(2).to_dict())


if __name__ == "__main__":
    main()

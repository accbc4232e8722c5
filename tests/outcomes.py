"""Folders of finished sweeps, written directly, for the tests of what reads them."""

import numpy as np
import pandas as pd
import tiny

from sweep.ledger import Ledger, Record
from sweep.summary import Counts, SeedResult, Summary, spreads
from trainables import storage
from trainables.class_loss import prediction_columns, probabilities
from trainables.metrics import score
from trainables.ranking import Evaluation


def write_sweep(
    folder, right=0.8, seeds=(1, 2, 3, 4, 5), labels=("bad", "good"), texts=None, grid=None, **facts
):
    """`grid` is each trial's settings with its dev accuracy."""
    folder.mkdir(parents=True)
    texts = texts or [f"text {i}" for i in range(400)]
    truth, rng = (
        np.arange(len(texts)) % len(labels),
        np.random.default_rng(len(str(folder)) + ord(folder.name[0])),
    )
    grid, train_rows = grid or [({"lr": 1e-5}, 0.9), ({"lr": 1e-4}, 0.9)], facts.pop("train_rows", "same")
    results, trials, predictions = [], [], []
    for seed in seeds:
        guesses = np.where(rng.random(len(texts)) < right, truth, (truth + 1) % len(labels))
        logits = np.eye(len(labels))[guesses] * rng.uniform(1, 4, (len(texts), 1))
        columns = prediction_columns(probabilities(logits, False), labels, False)
        predictions.append(
            pd.DataFrame({"seed": seed, "text": texts, "label": np.array(labels)[truth], **columns})
        )
        best = max(range(len(grid)), key=lambda i: grid[i][1])
        trials += [
            {
                "key": f"{seed}-{i}",
                "seed": seed,
                "status": "complete",
                "winner": i == best,
                "dev_accuracy": dev,
                **own,
            }
            for i, (own, dev) in enumerate(grid)
        ]
        curve = [
            Evaluation(step=step, dev={"accuracy": grid[best][1] - 1 / step, "loss": 1}) for step in (10, 20)
        ]
        winner = Record(
            key=f"{seed}-{best}",
            stage="search",
            status="complete",
            seed=seed,
            config=tiny.config(**grid[best][0]),
            curve=curve,
            test=score(truth.tolist(), logits),
            finished_at=0,
            provenance={"train_rows": train_rows, "dev_rows": "same"},
        )
        Ledger(folder / "ledger").add(winner)
        results.append(SeedResult.of(winner, winner))
    pd.DataFrame(trials).to_parquet(folder / "trials.parquet")
    pd.concat(predictions).to_parquet(folder / "predictions.parquet")
    usual = {"space": folder.name, "task": "sst2", "source": "files", "shots": (16, 16), "model": "tiny"}
    usual |= {"metric": "accuracy", "model_revision": "", "precision": "fp32", "records": "", "seconds": 1}
    summary = Summary(
        **usual | facts,
        trials=Counts(planned=len(trials)),
        finals=Counts(planned=len(seeds)),
        swept=list(grid[0][0]),
        seeds=results,
        test=spreads([result.test for result in results]),
        out=str(folder),
        mlflow={},
    )
    storage.save(summary, folder / "summary.json")
    return summary

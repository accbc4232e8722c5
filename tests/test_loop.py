import gc
import subprocess
import sys
import weakref
from dataclasses import replace

import numpy as np
import pytest
import tiny

from trainables.loop import Diverged
from trainables.ranking import best_evaluation, merit
from trainables.sampling import batches

DART_SCL = {"prompt": "dart", "fluency_weight": 1, "contrastive": "scl"}


def scripted(accuracies):
    """A scorer with the given accuracies in turn, which also keeps the logits that it saw."""
    remaining = iter(accuracies)

    def scorer(labels, logits):
        scorer.seen.append(logits)
        return {"accuracy": next(remaining), "loss": 1.0}

    scorer.seen = []
    return scorer


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("method", [{}, DART_SCL])
def test_a_tiny_model_learns(method, precision, device):
    rows = tiny.rows(16)
    trial = tiny.trial(precision=precision, train=rows, dev=rows, max_steps=80, eval_every=80, **method)
    assert tiny.train(tiny.backbone(device=device), trial).curve[-1].dev["accuracy"] == 1


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_trial_b_after_trial_a_equals_trial_b_alone(precision):
    first = tiny.trial(seed=1, precision=precision, max_steps=7, lr=0.1, **DART_SCL)
    second = tiny.trial(seed=2, precision=precision, max_steps=6, batch_size=5, **DART_SCL)
    used = tiny.backbone()
    tiny.train(used, first)
    for parameter in used.model.parameters():  # as if it had been stopped in mid-step
        parameter.grad = parameter.detach().clone()
    assert tiny.train(used, second).curve == tiny.train(tiny.backbone(), second).curve
    assert tiny.train(used, replace(second, seed=3)).curve != tiny.train(used, second).curve


@pytest.mark.parametrize(
    ("values", "steps"),
    [
        ({"max_steps": 5, "eval_every": 2}, [2, 4, 5]),
        ({"max_steps": 0}, [0]),
        ({"epochs": 2, "batch_size": 6}, [3, 6]),
        ({"epochs": 9, "batch_size": 99, "max_steps": 2}, [1, 2]),
    ],
)
def test_when_dev_is_evaluated(values, steps):
    assert [each.step for each in tiny.train(tiny.backbone(), tiny.trial(**values)).curve] == steps


@pytest.mark.parametrize(("patience", "evaluations"), [(0, 6), (2, 4), (3, 6)])
def test_patience(patience, evaluations):
    trial = tiny.trial(max_steps=6, eval_every=1, patience=patience)
    assert (
        len(tiny.train(tiny.backbone(), trial, scripted([0.1, 0.5, 0.5, 0.2, 0.6, 0.1])).curve) == evaluations
    )


@pytest.mark.parametrize(("converged_loss", "last"), [(0, 60), (1e-9, 60), (99, 50)])
def test_a_run_stops_when_it_fits_its_rows_and_dev_no_longer_improves(converged_loss, last):
    trial = tiny.trial(max_steps=60, eval_every=10, batch_size=2, converged_loss=converged_loss)
    assert tiny.train(tiny.backbone(), trial, scripted([0.5, 0.4, 0.6, 0.6, 0.1, 0.9])).curve[-1].step == last


def test_a_run_that_is_out_of_time_equals_one_that_stops_after_that_update():
    backbone, values = tiny.backbone(), {"max_steps": 9, "eval_every": 4}
    cut = tiny.train(backbone, tiny.trial(**values), seconds=0)
    assert (cut.out_of_time, cut.curve) == (
        True,
        tiny.train(backbone, tiny.trial(stop_after=1, **values)).curve,
    )
    assert not tiny.train(backbone, tiny.trial(**values), seconds=3600).out_of_time


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_final_run_ends_with_its_best_weights_not_its_last(precision):
    trial = tiny.trial(precision=precision, max_steps=4, eval_every=1, **DART_SCL)
    scorer = scripted([0.2, 0.9, 0.3, 0.4])
    kept = tiny.train(tiny.backbone(), trial, scorer, keep_best=True).classifier.predict(trial.dev.texts)
    np.testing.assert_array_equal(kept, scorer.seen[1])
    assert not np.array_equal(kept, scorer.seen[-1])


def test_stopping_at_the_best_update_retraces_the_full_run():
    backbone, trial = tiny.backbone(), tiny.trial(max_steps=9, eval_every=2, **DART_SCL)
    assert tiny.train(backbone, trial, stop_at=4).curve == tiny.train(backbone, trial).curve[:2]


def test_divergence_is_raised():
    with pytest.raises(Diverged, match="no longer finite"):
        tiny.train(tiny.backbone(), tiny.trial(lr=1e30, max_steps=4))


@pytest.mark.parametrize("seed", range(5))
def test_merit_orders_by_metric_and_then_by_loss(seed):
    rng = np.random.default_rng(seed)
    scores = [
        {"accuracy": rng.integers(1995, 2001) / 2000, "loss": 10 ** rng.uniform(-6, 2)} for _ in range(99)
    ]
    by_rule = sorted(scores, key=lambda dev: (dev["accuracy"], -dev["loss"]))
    assert sorted(scores, key=lambda dev: merit(dev, "accuracy")) == by_rule


def test_the_earliest_of_equal_evaluations_is_best():
    curve = tiny.train(
        tiny.backbone(), tiny.trial(max_steps=3, eval_every=1), scripted([0.1, 0.5, 0.5])
    ).curve
    assert best_evaluation(curve, "accuracy").step == 2


def test_everything_that_decides_a_trial_changes_its_key():
    trial = tiny.trial()
    relabelled = replace(trial.train, labels=(1, *trial.train.labels[1:]))
    changes = {
        "config": tiny.config(weight_decay=0.2),
        "train": relabelled,
        "dev": tiny.rows(16, seed=5),
        "seed": 14,
        "model_revision": "other",
        "precision": "bf16",
    }
    keys = {
        trial.key,
        tiny.trial().key,
        *(replace(trial, **{name: value}).key for name, value in changes.items()),
    }
    assert len(keys) == 1 + len(changes)


def test_training_needs_no_ray_mlflow_datasets_or_sklearn():
    block = "import sys; sys.modules.update(dict.fromkeys(['ray', 'mlflow', 'datasets', 'sklearn', 'sweep']))"
    program = f"{block}; import tiny; print(tiny.train(tiny.backbone(), tiny.trial(max_steps=1)).done)"
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=tiny.__file__.removesuffix("tiny.py"), capture_output=True
    )
    assert run.stdout == b"True\n", run.stderr.decode()


def test_accumulated_batches_equal_one_large_batch():
    no_dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    whole, halves = (
        tiny.train(tiny.backbone(**no_dropout), tiny.trial(epochs=2, **values)).curve
        for values in ({"batch_size": 8}, {"batch_size": 4, "accumulation": 2})
    )
    assert [each.step for each in halves] == [2, 4]
    assert halves[-1].dev == pytest.approx(whole[-1].dev, rel=1e-4)


@pytest.mark.parametrize(("power", "share"), [(0, 0.1), (0.5, 0.25), (1, 0.5)])
def test_sampling_favours_rare_classes_by_the_given_power(power, share):
    classes = np.array([0] * 180 + [1] * 20)
    stream = batches(classes, 100, power, np.random.default_rng(0))
    assert np.mean([classes[next(stream)] for _ in range(100)]) == pytest.approx(share, abs=0.02)


def test_a_finished_trial_frees_its_optimizer_state_at_once():
    backbone = tiny.backbone()
    gc.disable()  # a cycle would hold gigabytes until the collector happened to run
    try:
        training = tiny.train(backbone, tiny.trial(max_steps=2, eval_every=1, **DART_SCL), keep_best=True)
        held = [mean for group in training._optimizer._groups for mean in group.means]
        held += training._best_weights
        watched = [weakref.ref(tensor) for tensor in held]
        del training, held
        assert watched
        assert not any(reference() is not None for reference in watched)
    finally:
        gc.enable()

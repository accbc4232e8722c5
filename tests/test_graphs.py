"""The GPU's step. On a CPU, `tape` stands in for the capture."""

from dataclasses import replace

import numpy as np
import pytest
import tape
import tiny
import torch

from trainables.classifier import Classifier
from trainables.contrastive import CONTRASTIVE_TERMS
from trainables.graphs import TOKEN_COUNTS, cuda_capture
from trainables.objective import Objective
from trainables.optimizer import Optimizer
from trainables.prompts import PROMPTS

DART_SCL = {"prompt": "dart", "fluency_weight": 1, "contrastive": "scl"}
every_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.fixture(autouse=True)
def dropout_as_on_a_gpu(monkeypatch):
    """The CPU's own draws its masks on the host."""
    for user in ("trainables.dropout.dropout", "trainables.attention.drop"):
        monkeypatch.setattr(user, torch.nn.functional.dropout)


def graphed(backbone, capture=None):
    """The backbone with graphs on, and a list of the token counts that it captures."""
    capture = capture or (cuda_capture() if backbone.device.type == "cuda" else tape.capture)
    sizes = []
    backbone.use_graphs(lambda run, samples: sizes.append(len(samples[0])) or capture(run, samples))
    return backbone, sizes


def without_dropout(backbone):
    for module in backbone.model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    return backbone


def assert_same_curve(ours, eager, tolerance):
    for actual, expected in zip(ours.curve, eager.curve, strict=True):
        assert actual.train == pytest.approx(expected.train, rel=tolerance)
        assert actual.dev["loss"] == pytest.approx(expected.dev["loss"], rel=tolerance)


@every_device
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-4), ("bf16", 0.03), ("fp16", 0.01)])
@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta", "distilbert", "modernbert"])
def test_replayed_training_equals_eager_training(kind, precision, tolerance, device):
    (ours, sizes), eager = graphed(without_dropout(tiny.backbone(kind, device))), tiny.backbone(kind, device)
    methods = [DART_SCL, {"prompt": "hybrid", "accumulation": 3}, {"prompt": "dart", "freeze_backbone": True}]
    for method in methods:
        trial = tiny.trial(
            precision=precision,
            train=tiny.rows(16, longest=30),
            batch_size=5,
            max_steps=4,
            eval_every=2,
            **method,
        )
        assert_same_curve(tiny.train(ours, trial), tiny.train(without_dropout(eager), trial), tolerance)
    assert ours.graphs.refusal is None
    assert len(set(sizes)) > 1 and set(sizes) <= set(TOKEN_COUNTS)


@every_device
def test_graphs_serve_later_trials_and_leave_no_trace_in_them(device):
    first, second = tiny.trial(seed=1, max_steps=6, **DART_SCL), tiny.trial(seed=2, max_steps=6, lr=1e-2)
    (used, sizes), (fresh, _) = graphed(tiny.backbone(device=device)), graphed(tiny.backbone(device=device))
    tiny.train(used, first)
    assert_same_curve(tiny.train(used, second), tiny.train(fresh, second), 1e-4 * (device == "cuda"))
    captured = len(sizes)
    tiny.train(used, replace(second, config=tiny.config(max_steps=6, prompt="none", contrastive="scl")))
    tiny.train(used, first)
    assert len(sizes) == captured <= 4


def test_each_replay_draws_new_dropout_masks():
    backbone, sizes = graphed(tiny.backbone())
    objective = Objective(Classifier(backbone, tiny.config(), "fp32"), tiny.rows(4)).train()
    assert len({objective(range(4), np.random.default_rng(0))["total"].item() for _ in range(3)}) == 3
    assert sizes == [128, 128]  # the check's, and training's


def failing(run, samples):
    raise RuntimeError("operation not permitted when stream is capturing")


def stale(run, samples):
    replay, held = tape.capture(run, samples), samples[0].detach().clone()
    return lambda embedded, *others: replay(embedded - embedded.detach() + held, *others)


@pytest.mark.parametrize(("capture", "reason"), [(failing, "not permitted"), (stale, "disagreed")])
def test_a_worker_whose_graphs_fail_the_check_stays_eager(capture, reason):
    (backbone, sizes), trial = graphed(tiny.backbone(), capture), tiny.trial(precision="bf16", max_steps=3)
    assert tiny.train(backbone, trial).curve == tiny.train(tiny.backbone(), trial).curve
    assert (reason in backbone.graphs.refusal, len(sizes)) == (True, 1)


@pytest.mark.gpu
def test_training_goes_on_after_a_capture_that_really_fails():
    def waiting(run, samples):
        return cuda_capture()(
            lambda embedded, *others: run(embedded + 0 * embedded.sum().item(), *others), samples
        )

    backbone, _ = graphed(tiny.backbone(device="cuda"), waiting)
    assert tiny.train(backbone, tiny.trial(precision="bf16", max_steps=3)).done
    assert "capture failed" in backbone.graphs.refusal


def test_a_batch_too_long_for_any_graph_runs_eagerly():
    (backbone, sizes), trial = (
        graphed(tiny.backbone()),
        tiny.trial(train=tiny.rows(200), batch_size=200, max_steps=1),
    )
    assert tiny.train(backbone, trial).curve == tiny.train(tiny.backbone(), trial).curve
    assert sizes == [128]


@every_device
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize(
    "method",
    [
        DART_SCL,
        *({"prompt": name} for name in PROMPTS),
        *({"contrastive": name} for name in CONTRASTIVE_TERMS),
    ],
)
def test_an_update_never_makes_the_host_wait(method, precision, device):
    classifier = Classifier(tiny.backbone(device=device), tiny.config(**method), precision)
    objective = Objective(classifier, tiny.rows(8)).train()
    optimizer = Optimizer(objective, total_steps=2)
    before = classifier.backbone.rounded_layers.block.clone()
    if device == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        with tape.NoHostReads():
            optimizer.backward(objective(range(8), np.random.default_rng(0))["total"])
            optimizer.step()
    finally:
        if device == "cuda":
            torch.cuda.set_sync_debug_mode("default")
    assert not torch.equal(before, classifier.backbone.rounded_layers.block)


@every_device
def test_fp16_skips_an_update_that_overflows_and_lowers_its_scale(device):
    classifier = Classifier(tiny.backbone(device=device), tiny.config(**DART_SCL), "fp16")
    objective = Objective(classifier, tiny.rows(8))
    optimizer, start = Optimizer(objective, total_steps=99), [p.clone() for p in classifier.parameters()]

    def moved_after(factor):
        optimizer.backward(factor * objective(range(8), np.random.default_rng(0))["total"])
        optimizer.step()
        return any(not torch.equal(*pair) for pair in zip(classifier.parameters(), start, strict=True))

    assert not moved_after(1e9)
    assert optimizer._scaler.scale.item() == 512
    assert all(moved_after(1e-2) for _ in range(50))
    assert optimizer._scaler.scale.item() == 1024
    assert all(parameter.isfinite().all() for parameter in classifier.parameters())

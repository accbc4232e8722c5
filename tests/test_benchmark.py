"""A ratio means something only if both sides do the same work."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.cases import CASES
from benchmarks.floor import Rates, floor_seconds
from benchmarks.step import measure
from benchmarks.stock import StockMethod
from benchmarks.trainer_sweep import scores_of
from trainables.backbone import Backbone
from trainables.classifier import Classifier
from trainables.objective import Objective
from trainables.ranking import merit


@pytest.mark.parametrize("pad_to", [0, 128])
@pytest.mark.parametrize(
    "method", [{}, {"prompt": "hybrid"}, {"prompt": "dart", "fluency_weight": 1, "contrastive": "scl"}]
)
def test_the_stock_peer_computes_our_loss_and_predictions(method, pad_to):
    backbone, rows, config = tiny.backbone(), tiny.rows(40, longest=30), tiny.config(**method)
    ours, batch = Objective(Classifier(backbone, config, "fp32"), rows), np.arange(8)
    stock = StockMethod(copy.deepcopy(backbone.pretrained), backbone.tokenizer, config, rows, "fp32", pad_to)
    if stock.encoder:
        stock.encoder.load_state_dict(ours.classifier.prompt.encoder.state_dict())
    torch.testing.assert_close(stock(batch)["loss"], ours(batch, np.random.default_rng(0))["total"])
    np.testing.assert_allclose(stock.predict(stock.rows), ours.classifier.predict(rows.texts), atol=1e-5)


def test_the_trainer_peer_ends_where_our_training_does(tmp_path):
    tiny.model(hidden_dropout_prob=0, attention_probs_dropout_prob=0).save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    trial = tiny.trial(max_steps=5, eval_every=5, batch_size=16, contrastive="scl", weight_decay=1)
    [ours] = tiny.train(Backbone.load(str(tmp_path), torch.device("cpu")), trial).curve
    scores_of(str(tmp_path), replace(trial, config=tiny.config(max_steps=2, lr=0.1)), None)  # a used actor
    expected = ours.dev | {"merit": merit(ours.dev, "accuracy"), "updates": 5}
    assert scores_of(str(tmp_path), trial, trial.dev) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("fluency", [0, 1])
def test_the_floor_counts_a_little_less_than_the_products_that_we_take(fluency):
    backbone, config = tiny.backbone(num_hidden_layers=12), tiny.config(fluency_weight=fluency)
    objective = Objective(Classifier(backbone, config, "fp32"), tiny.rows(8))
    with FlopCounterMode(display=False) as counter:
        objective(range(8), np.random.default_rng(0))["total"].backward()
    lengths, one_flop_a_second = [len(row.ids) for row in objective.rows], Rates(1, np.inf)
    floor = floor_seconds(one_flop_a_second, backbone.model.config, lengths, 0.1 * fluency, trains=True)
    assert 0.8 < floor / counter.get_total_flops() < 1


@pytest.mark.parametrize("name", ["pairs", "virtual-200", "predict"])
def test_the_step_benchmark_runs(name):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    assert min(measure(replace(CASES[name], vocabulary=30_000, words=4), sizes, 1, Rates(1, 1))) > 0

"""A ratio means something only if both sides do the same work."""

import copy

import numpy as np
import pytest
import tiny
import torch

from benchmarks.stock import StockMethod
from trainables.classifier import Classifier
from trainables.objective import Objective


@pytest.mark.parametrize(
    "method", [{}, {"prompt": "hybrid"}, {"prompt": "dart", "fluency_weight": 1, "contrastive": "scl"}]
)
def test_the_stock_peer_computes_our_loss_and_predictions(method):
    backbone, rows = tiny.backbone(), tiny.rows(40, longest=30)
    ours = Objective(Classifier(backbone, tiny.config(**method), "fp32"), rows)
    stock, batch = StockMethod(copy.deepcopy(backbone.pretrained), ours), np.arange(8)
    expected = ours(batch, np.random.default_rng(0))["total"]
    torch.testing.assert_close(stock.loss(batch, np.random.default_rng(0)), expected)
    np.testing.assert_allclose(stock.predict(), ours.classifier.predict(rows.texts), atol=1e-5)

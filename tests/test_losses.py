import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F
from test_parity import plain_scl

from trainables.contrastive.scl import Scl
from trainables.fluency import fluency_rows
from trainables.tokens import Layout


@pytest.mark.parametrize("seed", range(30))
def test_scl_matches_its_formula(seed):
    rng = np.random.default_rng(seed)
    count, temperature = int(rng.integers(1, 10)), float(rng.uniform(0.05, 1))
    labels = torch.tensor(rng.integers(0, rng.integers(1, 5), count))
    vectors = F.normalize(torch.tensor(rng.normal(size=(count, 5))))
    expected = float(plain_scl(vectors, labels, temperature))
    for reduction, factor in (("mean", 1), ("sum", count)):
        term = Scl(tiny.config(temperature=temperature, contrastive_reduction=reduction))
        assert term(vectors, labels).item() == pytest.approx(factor * expected)


@pytest.mark.parametrize("labels", [[0], [0, 1, 2]])
def test_scl_without_partners_is_zero_with_a_finite_gradient(labels):
    vectors = torch.randn(len(labels), 4, requires_grad=True)
    loss = Scl(tiny.config())(F.normalize(vectors), torch.tensor(labels))
    loss.backward()
    assert loss == 0
    assert not vectors.grad.any()


@pytest.mark.parametrize(("words", "hidden"), [(0, 0), (1, 1), (4, 1), (20, 2), (50, 5)])
def test_fluency_hides_a_tenth_of_the_text_and_nothing_else(words, hidden):
    layout = Layout(tiny.tokenizer(), "[It was] {mask}: {text}[.]", ("terrible", "great"), 128)
    [row] = layout.encode(["film " * words])
    copies, at, targets = fluency_rows([row], [1], layout, 0.1, np.random.default_rng(0))
    assert len(set(at)) == hidden
    assert set(at) <= set(row.text_at)
    assert layout.tokenizer.convert_ids_to_tokens(targets) == ["film"] * hidden
    for masked in copies:
        assert set(np.flatnonzero(masked.ids != row.ids)) == {*at, row.mask_at}

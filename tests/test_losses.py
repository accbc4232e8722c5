import math
from collections import Counter

import formulas
import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F

from trainables.contrastive import CONTRASTIVE_TERMS
from trainables.fluency import fluency_rows
from trainables.rows import membership
from trainables.tokens import Layout

BBSCL = ["bbscl_partition", "bbscl_random"]


class Run:
    """A term on random vectors, after it has seen the rows labelled `history`."""

    def __init__(self, name, labels, classes=2, history=(), seed=0, **values):
        rng = np.random.default_rng(seed)
        self.temperature = float(rng.uniform(0.05, 1))
        config = tiny.config(temperature=self.temperature, **values)
        term = CONTRASTIVE_TERMS[name](config, membership([*labels, *history], classes), 5).double()
        states = torch.tensor(rng.normal(size=(len(labels) + len(history), 5)))
        self.labels, self.vectors = list(labels), F.normalize(states)
        for row in range(len(labels), len(states)):
            term(states[[row]], np.array([row]), rng)

        self.groups, choose = [], term.groups
        term.groups = lambda sides, rng: self.groups.extend(chosen := choose(sides, rng)) or chosen
        self.loss = term(states[: len(labels)], np.arange(len(labels)), rng).item()
        earlier = self.vectors[len(labels) :]
        self.means = [F.normalize(earlier[[h == c for h in history]].sum(0), dim=0) for c in range(classes)]

    def expected(self, formula=formulas.scl, copies_are_partners=False):
        """The formula summed over the term's groups. Members past the batch are running means."""
        vectors = [*self.vectors[: len(self.labels)], *self.means]
        labels = [*self.labels, *range(len(self.means))]
        return pytest.approx(
            sum(
                float(
                    formula(
                        [vectors[i] for i in group],
                        [labels[i] for i in group],
                        self.temperature,
                        None if copies_are_partners else group,
                    )
                )
                for group in self.groups
            )
        )


def random_labels(seed, classes, multilabel=False):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 13)
    if multilabel:
        return [tuple(rng.choice(classes, rng.integers(1, 4), replace=False).tolist()) for _ in range(count)]
    return rng.choice(classes, count, p=rng.dirichlet(np.ones(classes))).tolist()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("classes", "multilabel"), [(2, False), (4, False), (4, True)])
@pytest.mark.parametrize("prototypes", [False, True])
def test_every_term_is_its_formula_summed_over_its_groups(seed, classes, multilabel, prototypes):
    labels, history = random_labels(seed, classes, multilabel), random_labels(seed + 99, classes)
    formula = formulas.prototype_loss if prototypes else formulas.scl
    for name in CONTRASTIVE_TERMS:
        run = Run(name, labels, classes, history, seed, prototypes=prototypes)
        assert run.loss == run.expected(formula, copies_are_partners=name == "scl_oversample")
        if name == "scl":
            assert [sorted(group) for group in run.groups] == [list(range(len(labels)))]


def test_the_sum_reduction_is_the_papers():
    labels = [0, 0, 1, 1, 1]
    assert Run("scl", labels, contrastive_reduction="sum").loss == pytest.approx(5 * Run("scl", labels).loss)


@pytest.mark.parametrize("name", BBSCL)
@pytest.mark.parametrize("minority", [0, 1, 2, 3])
@pytest.mark.parametrize("majority", [4, 5, 9])
@pytest.mark.parametrize("rare", [0, 1])
def test_bbscl_groups(name, minority, majority, rare):
    run = Run(name, [rare] * minority + [1 - rare] * majority, history=[0, 1, 1, 0])
    size, count = max(minority, 2), minority + majority
    fixed = [*range(minority), *[count + rare] * (minority < 2)]
    shares = [group[len(fixed) :] for group in run.groups]
    assert [group[: len(fixed)] for group in run.groups] == [fixed] * math.ceil(majority / size)
    assert all(len(share) == size for share in shares[:-1])
    drawn = sorted(row for share in shares for row in share)
    if name == "bbscl_partition":
        assert drawn == list(range(minority, count))
    else:
        assert len(shares[-1]) == size
        assert set(drawn) <= set(range(minority, count))
    assert 0 < run.loss == run.expected()


def test_random_groups_draw_with_replacement():
    runs = [Run("bbscl_random", [0, 0, 1, 1, 1], seed=seed) for seed in range(20)]
    assert any(len(set(group)) < len(group) for run in runs for group in run.groups)


@pytest.mark.parametrize("name", BBSCL)
def test_bbscl_is_zero_before_any_minority_row_and_when_literal_with_under_two(name):
    assert Run(name, [0] * 4, history=[0, 0]).loss == 0
    for labels in ([0] * 4, [0, 0, 0, 1]):
        assert (
            Run(name, labels, history=[1], bbscl_literal=True).loss == 0 < Run(name, labels, history=[1]).loss
        )
    assert Run(name, [0, 0, 0, 1, 1], bbscl_literal=True).loss == Run(name, [0, 0, 0, 1, 1]).loss


@pytest.mark.parametrize("each", [2, 3, 8])
@pytest.mark.parametrize("classes", [2, 3])
def test_partition_equals_scl_on_a_balanced_batch(each, classes):
    labels = np.random.default_rng(each).permutation(list(range(classes)) * each).tolist()
    partition, plain = (
        Run(name, labels, classes, history=[0, 1]).loss for name in ("bbscl_partition", "scl")
    )
    assert partition == pytest.approx(plain)


def test_direct_groups_balance_several_classes():
    labels = [0] * 2 + [1] * 4 + [2] * 8
    run = Run("bbscl_partition", labels, classes=3)
    assert [Counter(labels[row] for row in group) for group in run.groups] == [{0: 2, 1: 2, 2: 2}] * 4
    assert Counter(row for group in run.groups for row in group) == dict(
        enumerate([4] * 2 + [2] * 4 + [1] * 8)
    )


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("multilabel", [False, True])
def test_one_vs_all_is_the_mean_of_each_present_class_against_the_rest(seed, multilabel):
    labels = random_labels(seed, 4, multilabel)
    run, sets = Run("scl", labels, 4, seed=seed, multiclass="one_vs_all"), [*map(formulas.as_set, labels)]
    losses = [
        formulas.scl(run.vectors, [c in own for own in sets], run.temperature) for c in set().union(*sets)
    ]
    assert run.loss == pytest.approx(float(sum(losses)) / len(losses))


def test_one_vs_all_bbscl_keeps_a_running_mean_of_the_rest():
    run = Run("bbscl_partition", [0, 0], 3, history=[1, 2, 0, 2], multiclass="one_vs_all")
    rest = F.normalize(run.vectors[[2, 3, 5]].sum(0), dim=0)
    assert run.loss == pytest.approx(
        float(formulas.scl([*run.vectors[:2], rest], [0, 0, 1], run.temperature))
    )


def test_oversampling_repeats_rows_evenly_and_draws_absent_classes():
    [group] = Run("scl_oversample", [0, 0, 0, 0, 0, 1, 1]).groups
    assert sorted(Counter(group).values()) == [1] * 5 + [2, 3]
    term = CONTRASTIVE_TERMS["scl_oversample"](tiny.config(), membership([0, 0, 1, 2, 2], 4), 5)
    assert term.extra_rows(np.array([0, 3]), np.random.default_rng(0)) == [2]


def test_the_projection_head_comes_before_the_normalisation():
    labels, states = [0, 0, 1, 1], torch.randn(4, 5)
    term = CONTRASTIVE_TERMS["scl"](tiny.config(projection_size=3), membership(labels, 2), 5)
    expected = formulas.scl(F.normalize(term.projection(states)), labels, 0.1)
    torch.testing.assert_close(term(states, np.arange(4), np.random.default_rng(0)), expected)


@pytest.mark.parametrize(("words", "hidden"), [(0, 0), (1, 1), (4, 1), (20, 2), (50, 5)])
def test_fluency_hides_a_tenth_of_the_text_and_nothing_else(words, hidden):
    layout = Layout(tiny.tokenizer(), "[It was] {mask}: {text}[.]", ("terrible", "great"), 128)
    [row] = layout.encode(["film " * words])
    copies, at, targets = fluency_rows([row], membership([1], 2), layout, 0.1, np.random.default_rng(0))
    assert len(set(at)) == hidden
    assert set(at) <= set(row.text_at)
    assert layout.tokenizer.convert_ids_to_tokens(targets) == ["film"] * hidden
    for masked in copies:
        assert set(np.flatnonzero(masked.ids != row.ids)) == {*at, row.mask_at}

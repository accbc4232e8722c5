"""What every method must do. A prompt or term that is added to its registry is tested here too."""

import numpy as np
import pytest
import tiny
import torch

from trainables.classifier import Classifier
from trainables.contrastive import CONTRASTIVE_TERMS
from trainables.metrics import score
from trainables.objective import Objective
from trainables.prompts import PROMPTS
from trainables.rows import Rows

ROWS = tiny.rows(12, classes=3, longest=5)
MULTILABEL = Rows(
    tuple(f"{a} and {b}" for a in ("dull", "fun", "okay") for b in ("dull", "fun", "okay")),
    tuple(tuple(sorted({a, b})) for a in range(3) for b in range(3)),
)
every_prompt = pytest.mark.parametrize("prompt", PROMPTS)
every_term = pytest.mark.parametrize("contrastive", ["none", *CONTRASTIVE_TERMS])


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def backbone(request):
    return tiny.backbone(device=request.param)


def method(prompt, contrastive="none", **values):
    fluency = {"fluency_weight": 1} if prompt == "dart" else {}
    return (
        {"prompt": prompt, "contrastive": contrastive, "label_words": ("terrible", "great", "fine")}
        | fluency
        | values
    )


@every_prompt
@every_term
@pytest.mark.parametrize(
    "options", [{}, {"multiclass": "one_vs_all"}, {"prototypes": True}, {"bbscl_literal": True}]
)
def test_awkward_batches_have_a_finite_loss_and_gradient(backbone, prompt, contrastive, options):
    backbone.reset()
    objective = Objective(
        Classifier(backbone, tiny.config(**method(prompt, contrastive, **options)), "fp32"), ROWS
    )
    one, single_class, all_distinct = [0], [1, 4, 7], [0, 1, 2]
    for batch in (one, single_class, all_distinct, one):
        total = objective.train()(batch, np.random.default_rng(0))["total"]
        total.backward()
        assert total.isfinite()
    assert all(p.grad.to_dense().isfinite().all() for p in objective.parameters() if p.grad is not None)


@every_prompt
@every_term
def test_gradient_reaches_every_added_parameter(backbone, prompt, contrastive):
    backbone.reset()
    config = tiny.config(**method(prompt, contrastive, projection_size=8))
    objective = Objective(Classifier(backbone, config, "fp32"), ROWS).train()
    objective(range(8), np.random.default_rng(0))["total"].backward()
    added = set(objective.parameters()) - set(backbone.model.parameters())
    assert bool(added) == (PROMPTS[prompt].has_parameters or contrastive != "none")
    assert all(parameter.grad.any() for parameter in added)
    assert backbone.embeddings.weight.grad.to_dense().any()


@every_prompt
@every_term
def test_a_tiny_model_overfits_a_tiny_set(backbone, prompt, contrastive):
    trial = tiny.trial(train=ROWS, dev=ROWS, max_steps=150, eval_every=10, **method(prompt, contrastive))
    training = tiny.Training(backbone, trial, tiny.score)
    while training.advance().dev["accuracy"] < 1:
        assert not training.done


@every_prompt
@every_term
def test_the_same_seed_gives_the_same_result(prompt, contrastive):
    backbone, values = (
        tiny.backbone(),
        method(prompt, contrastive, max_steps=4, batch_size=5, projection_size=8),
    )
    first, other, again = (
        tiny.train(backbone, tiny.trial(seed, train=ROWS, dev=ROWS, **values)).curve for seed in (1, 2, 1)
    )
    assert first == again != other


@every_term
@pytest.mark.parametrize("prompt", ["none", "dart"])
def test_multilabel_rows_are_learnt(backbone, prompt, contrastive):
    def exact_match(labels, logits):
        right = [tuple(np.flatnonzero(row > 0)) == own for row, own in zip(logits, labels, strict=True)]
        return {"accuracy": float(np.mean(right)), "loss": 0.0}

    values = method(prompt, contrastive, max_steps=300, eval_every=10)
    training = tiny.Training(backbone, tiny.trial(train=MULTILABEL, dev=MULTILABEL, **values), exact_match)
    while training.advance().dev["accuracy"] < 1:
        assert not training.done


@pytest.mark.parametrize("prompt", [name for name, kind in PROMPTS.items() if kind.has_parameters])
def test_a_frozen_backbone_stays_as_it_was_while_the_prompt_learns(backbone, prompt):
    def trained(**values):
        trial = tiny.trial(train=ROWS, dev=ROWS, max_steps=4, eval_every=2, **method(prompt, **values))
        curve = tiny.train(backbone, trial, keep_best=True).curve
        pairs = zip(backbone.model.parameters(), backbone.pretrained.parameters(), strict=True)
        return curve[0].dev != curve[1].dev, all(torch.equal(now.cpu(), before) for now, before in pairs)

    assert trained(freeze_backbone=True) == (True, True)
    assert trained() == (True, False)


@every_prompt
@pytest.mark.parametrize("pairs", [False, True])
def test_long_empty_and_mask_holding_texts_train_and_classify(backbone, prompt, pairs):
    texts = ("film " * 5000, "", "a <mask> and [MASK] {mask}")
    rows = Rows(tuple((text, text) for text in texts) if pairs else texts, (0, 1, 2))
    template = "{text} [It was] {mask}" + " {text2}" * pairs
    values = method(prompt, "scl", template=template, virtual_tokens=202, max_length=256, max_steps=1)
    logits = tiny.train(backbone, tiny.trial(train=rows, dev=rows, **values)).classifier.predict(rows.texts)
    assert logits.shape == (3, 3)
    assert np.isfinite(logits).all()


@pytest.mark.parametrize("rows", [ROWS, ROWS.take([0, 1, 3, 4, 6]), ROWS.take([0, 1, 2])])
def test_class_means_add_a_scaled_nearest_mean_classifier(backbone, rows):
    """Also where a class has no rows, or each has one."""
    backbone.reset()
    plain, leaning = (
        Objective(Classifier(backbone, tiny.config(**method("discrete", class_means=value)), "fp32"), rows)
        for value in (0, 2)
    )
    reader, labels = plain.classifier, np.array(rows.labels)
    features = reader.over_rows(reader.encode(rows.texts), lambda _, mask: mask.features).cpu().numpy()
    present = sorted(set(rows.labels))
    means = np.array([features[labels == c].mean(0) for c in present])
    variances = ((features - means[labels]) ** 2).mean(0)
    means = np.vstack([means, *[means.mean(0)] * (3 - len(present))])

    def nearness(points):
        distances = ((points[:, None] - means) ** 2 / (variances + variances.mean() + 1e-6)).sum(2)
        return -distances / 2 + distances.mean(1, keepdims=True) / 2

    words = reader.predict(rows.texts)
    evened = words - np.mean([words[labels == c].mean(0) for c in present], axis=0)
    added = leaning.classifier.predict(rows.texts) - evened
    expected = 2 * nearness(features) / nearness(means).std(1, ddof=1).mean()
    assert added - added.mean(1, keepdims=True) == pytest.approx(expected, abs=1e-2)


@every_term
def test_rows_with_none_of_the_labels_train(backbone, contrastive):
    rows = MULTILABEL + Rows(("so", "the film"), ((), ()))
    values = method("dart", contrastive, max_steps=6, batch_size=2, class_means=1, search_label_words=2)
    [end] = tiny.train(backbone, tiny.trial(train=rows, dev=rows, **values), score).curve
    assert np.isfinite([*end.train.values(), *end.dev.values()]).all()

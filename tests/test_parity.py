"""The fast path against stock transformers on a padded batch, with each loss written out plainly."""

import copy
import math
from dataclasses import replace

import formulas
import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F

from trainables.attention import ByLength
from trainables.batch import pack
from trainables.classifier import Classifier
from trainables.device import DTYPES
from trainables.dropout import dropout
from trainables.errors import InputError
from trainables.fluency import fluency_rows
from trainables.objective import Objective
from trainables.optimizer import Optimizer
from trainables.rows import Rows, membership

PACKED = ["bert", "roberta", "xlm-roberta", "distilbert", "modernbert"]
PADDED = ["albert", "electra", "deberta-v2", "mobilebert", "mpnet", "camembert", "longformer", "rembert"]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def stock_forward(model, id_rows):
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in id_rows], True, padding_value=1)
    ids = ids.to(model.device)
    return model(input_ids=ids, attention_mask=(ids != 1).long(), output_hidden_states=True)


def assert_same_gradients(actual, expected):
    for (name, ours), theirs in zip(actual.named_parameters(), expected.parameters(), strict=True):
        if theirs.grad is None:
            assert ours.grad is None, name
        else:
            torch.testing.assert_close(
                ours.grad.to_dense().cpu(), theirs.grad, atol=2e-5, rtol=1e-3, msg=name
            )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", PACKED + PADDED)
def test_logits_and_gradients_match_stock(kind, device):
    backbone = tiny.backbone(kind, device)
    assert backbone.packed == (kind in PACKED)
    stock = copy.deepcopy(backbone.pretrained)
    classifier = Classifier(backbone, tiny.config(), "fp32")
    data = tiny.rows(6, longest=30)  # longer than ModernBERT's local window
    rows = classifier.encode(data.texts)

    ids = [backbone.tokenizer(f"{text} It was <mask>.")["input_ids"] for text in data.texts]
    at_mask = stock_forward(stock, ids).logits[range(6), [row.index(4) for row in ids]]
    expected = at_mask[:, backbone.tokenizer.convert_tokens_to_ids(["terrible", "great"])]
    F.cross_entropy(expected, torch.tensor(data.labels)).backward()

    batch = pack(rows, backbone.device)
    ours = backbone.vocabulary_logits(backbone.read(batch, batch.masks))
    torch.testing.assert_close(ours.cpu(), at_mask, atol=1e-4, rtol=1e-4)
    np.testing.assert_allclose(classifier.predict(data.texts), expected.detach(), atol=1e-4)
    Objective(classifier, data)(range(6), np.random.default_rng(0))["total"].backward()
    assert_same_gradients(backbone.model, stock)


@pytest.mark.parametrize("kind", PACKED + PADDED)
def test_untrained_dart_equals_the_discrete_prompt_and_its_vectors_get_gradient(kind):
    backbone, data = tiny.backbone(kind), tiny.rows(6)
    backbone.check_against_stock()
    discrete = Classifier(backbone, tiny.config(fluency_weight=1), "fp32")
    dart = Classifier(backbone, tiny.config(prompt="dart", fluency_weight=1), "fp32")
    ours, plain = (Objective(each, data)(range(6), np.random.default_rng(0)) for each in (dart, discrete))
    torch.testing.assert_close(ours, plain)

    ours["total"].backward()
    assert dart.prompt.template.grad.norm(dim=1).gt(0).tolist() == [True] * 3
    assert dart.prompt.labels.grad.norm(dim=1).gt(0).tolist() == [True] * 2
    assert all(parameter.grad.any() for parameter in dart.prompt.parameters())


def test_dart_uses_its_vectors_in_place_of_the_words():
    backbone, texts = tiny.backbone(), tiny.rows(4).texts
    dart = Classifier(backbone, tiny.config(prompt="dart"), "fp32")
    other = {"template": "{text} [this is] {mask}[!]", "label_words": ("dull", "fun")}
    dart.prompt.load_state_dict(
        Classifier(backbone, tiny.config(prompt="dart", **other), "fp32").prompt.state_dict()
    )
    expected = Classifier(backbone, tiny.config(**other), "fp32").predict(texts)
    np.testing.assert_allclose(dart.predict(texts), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["roberta", "bert", "albert"])
def test_one_batch_equals_separate_class_and_fluency_passes(kind):
    backbone, data = tiny.backbone(kind), tiny.rows(5, longest=30)
    stock = copy.deepcopy(backbone.pretrained)
    config = tiny.config(fluency_weight=0.7, contrastive="scl", contrastive_weight=0.3)
    classifier = Classifier(backbone, config, "fp32")
    rows = classifier.encode(data.texts)
    losses = Objective(classifier, data)(range(5), np.random.default_rng(3))
    losses["total"].backward()

    words = backbone.tokenizer.convert_tokens_to_ids(["terrible", "great"])
    masks = [row.mask_at for row in rows]
    output = stock_forward(stock, [row.ids for row in rows])
    class_loss = F.cross_entropy(output.logits[range(5), masks][:, words], torch.tensor(data.labels))
    states = output.hidden_states[-1]
    contrastive = formulas.scl(F.normalize((states[:, 0] + states[range(5), masks]) / 2), data.labels, 0.1)

    copies, _, _ = fluency_rows(
        rows, membership(data.labels, 2), classifier.layout, 0.1, np.random.default_rng(3)
    )
    surprises = []
    for row, masked, label in zip(rows, copies, data.labels, strict=True):
        assert masked.ids[row.mask_at] == words[label]
        log_probabilities = stock_forward(stock, [masked.ids]).logits[0].log_softmax(-1)
        surprises += [-log_probabilities[i, row.ids[i]] for i in np.flatnonzero(masked.ids == 4)]
    fluency = sum(surprises) / len(surprises)

    total = class_loss + 0.7 * fluency + 0.3 * contrastive
    expected = {"class": class_loss, "fluency": fluency, "contrastive": contrastive, "total": total}
    torch.testing.assert_close(losses, expected | {"contrastive_nonzero": torch.tensor(1.0)})
    total.backward()
    assert_same_gradients(backbone.model, stock)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("max_grad_norm", [0, 0.05, 1e6])
def test_optimizer_matches_plain_adamw_with_clipping_and_linear_decay(max_grad_norm, device):
    config = tiny.config(
        prompt="dart",
        fluency_weight=1,
        lr=1e-2,
        backbone_lr=1e-3,
        weight_decay=0.5,
        max_grad_norm=max_grad_norm,
    )
    ours, plain = (Classifier(tiny.backbone(device=device), config, "fp32") for _ in range(2))
    optimizer = Optimizer(Objective(ours, tiny.rows(2)), total_steps=4)
    groups = [
        {
            "params": [parameter],
            "lr": 1e-2 if name.startswith("prompt") or "word_embeddings" in name else 1e-3,
            "weight_decay": 0 if any(part in name.lower() for part in ("prompt", "bias", "norm")) else 0.5,
        }
        for name, parameter in plain.named_parameters()
    ]
    adamw = torch.optim.AdamW(groups)
    schedule = torch.optim.lr_scheduler.LambdaLR(adamw, lambda step: 1 - step / 4)
    for step in range(4):
        for first, second in zip(ours.parameters(), plain.parameters(), strict=True):
            first.grad = torch.randn_like(first) * 10**step  # Adam would ignore a constant scale
            second.grad = first.grad.clone()
        optimizer.step()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), max_grad_norm or math.inf)
        adamw.step()
        schedule.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["roberta", "modernbert", "deberta-v2"])
def test_bf16_stays_close_to_fp32(kind, device):
    backbone, texts = tiny.backbone(kind, device), tiny.rows(8).texts
    exact, rounded = (Classifier(backbone, tiny.config(), each).predict(texts) for each in ("fp32", "bf16"))
    assert rounded.dtype == np.float32
    assert 0 < np.abs(exact - rounded).max() < 0.05


def test_predictions_keep_their_order_across_batches():
    classifier, texts = Classifier(tiny.backbone(), tiny.config(), "fp32"), tiny.rows(300, longest=40).texts
    one_by_one = [classifier.predict((text,))[0] for text in texts[::29]]
    np.testing.assert_allclose(classifier.predict(texts)[::29], one_by_one, atol=1e-5)


def test_a_head_that_cannot_be_followed_is_refused():
    backbone = tiny.backbone("albert")
    for model in (backbone.model, backbone.pretrained):
        model.predictions.register_forward_hook(lambda module, args, logits: logits.tanh())
    with pytest.raises(InputError, match="albert, is not supported"):
        backbone.check_against_stock()


@pytest.mark.parametrize("kind", ["bert", "roberta", "albert"])
def test_fine_tuning_on_pairs_matches_stock_with_segment_ids(kind):
    backbone = tiny.backbone(kind)
    backbone.tokenizer.model_input_names = ["input_ids", "token_type_ids", "attention_mask"]
    pairs = tuple(zip(tiny.rows(5).texts, tiny.rows(5, seed=1).texts, strict=True))
    classifier = Classifier(backbone, tiny.config(prompt="none", template="{text} {mask} {text2}"), "fp32")
    inputs = backbone.tokenizer(*map(list, zip(*pairs, strict=True)), padding=True, return_tensors="pt")
    assert inputs["token_type_ids"].any()
    expected = classifier.prompt.head[1](backbone.pretrained.base_model(**inputs).last_hidden_state[:, 0])
    np.testing.assert_allclose(classifier.predict(pairs), expected.detach(), atol=1e-5)


@pytest.mark.parametrize("kind", ["roberta", "modernbert", "albert"])
@pytest.mark.parametrize(
    ("prompt", "sentence", "slots"),
    [
        ("continuous", "a a a <mask> {}", lambda mask: [1, 2, 3]),
        ("hybrid", "a a a {} It was <mask>.", lambda mask: [1, 2, 3]),
        ("ptuning", "{} a a <mask> a", lambda mask: [mask - 2, mask - 1, mask + 1]),
    ],
)
def test_encoded_prompts_match_stock_given_the_same_embeddings(kind, prompt, sentence, slots):
    backbone, texts = tiny.backbone(kind), tiny.rows(3).texts
    classifier = Classifier(backbone, tiny.config(prompt=prompt, virtual_tokens=3), "fp32")
    words = backbone.tokenizer.convert_tokens_to_ids(["terrible", "great"])
    for text, ours in zip(texts, classifier.predict(texts), strict=True):
        ids = backbone.tokenizer(sentence.format(text))["input_ids"]
        with torch.no_grad():
            embedded = backbone.pretrained.get_input_embeddings()(torch.tensor(ids))
            embedded[slots(ids.index(4))] = classifier.prompt.template_vectors()
            expected = backbone.pretrained(inputs_embeds=embedded[None]).logits[0, ids.index(4), words]
        np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_a_label_of_several_tokens_scores_the_mean_of_its_pieces():
    backbone = tiny.backbone()
    classifier = Classifier(backbone, tiny.config(label_words=("very dull", "fun")), "fp32")
    ids = backbone.tokenizer("film It was <mask>.")["input_ids"]
    logits = stock_forward(backbone.pretrained, [ids]).logits[0, ids.index(4)].detach()
    very, dull, fun = logits[backbone.tokenizer.convert_tokens_to_ids(["very", "dull", "fun"])]
    np.testing.assert_allclose(classifier.predict(("film",))[0], [(very + dull) / 2, fun], atol=1e-5)


def test_the_multilabel_loss_is_binary_for_each_label_and_starts_at_one_label_a_row():
    data = Rows(tiny.rows(4).texts, ((0,), (0, 1), (0, 2), (0, 1)))
    classifier = Classifier(tiny.backbone(), tiny.config(label_words=("dull", "fun", "okay")), "fp32")
    loss = Objective(classifier, data)(range(4), np.random.default_rng(0))["class"]
    logits = classifier.predict(data.texts)
    np.testing.assert_allclose(logits.mean(0), np.log([1 / 2] * 3), atol=1e-5)
    expected = sum(
        -math.log(1 / (1 + math.exp(-logit if label in labels else logit)))
        for row, labels in zip(logits, data.labels, strict=True)
        for label, logit in enumerate(row)
    )
    assert loss.item() == pytest.approx(expected / 4, rel=1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("kind", PACKED)
def test_training_only_the_embeddings_in_use_equals_training_stock(kind, tied, device):
    backbone, data = tiny.backbone(kind, device, tie_word_embeddings=tied), tiny.rows(4, longest=30)
    stock = copy.deepcopy(backbone.pretrained).to(device)
    for module in backbone.model.modules():  # so that training mode can be compared
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    config = tiny.config(lr=1e-3, weight_decay=20, batch_size=4, max_steps=3, schedule="constant")
    ours = tiny.train(backbone, replace(tiny.trial(train=data), config=config)).classifier

    groups = [{"params": [p], "weight_decay": 20 * (p.ndim > 1)} for p in stock.parameters()]
    adamw, rows = torch.optim.AdamW(groups, lr=1e-3), ours.encode(data.texts)
    words = backbone.tokenizer.convert_tokens_to_ids(["terrible", "great"])
    for _ in range(3):
        logits = stock_forward(stock, [row.ids for row in rows]).logits[
            range(4), [row.mask_at for row in rows]
        ]
        F.cross_entropy(logits[:, words], torch.tensor(data.labels, device=device)).backward()
        torch.nn.utils.clip_grad_norm_(stock.parameters(), 1)
        adamw.step()
        adamw.zero_grad()
    torch.testing.assert_close(
        backbone.embeddings.weight, stock.get_input_embeddings().weight, atol=2e-5, rtol=0
    )
    unseen = ours.encode(("plain okay 42",))[0]
    expected = stock_forward(stock, [unseen.ids]).logits[0, unseen.mask_at, words].detach().cpu()
    np.testing.assert_allclose(ours.predict(("plain okay 42",))[0], expected, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_its_share_of_each_position_and_keeps_the_mean(rate, dtype):
    torch.manual_seed(0)
    values = (torch.rand(50_001, 4) + 1).to(dtype).requires_grad_()
    dropped = dropout(values, rate)
    assert (dropped == 0).double().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.01)
    assert dropped.double().mean().item() == pytest.approx(1.5, abs=0.01)
    dropped.sum().backward()
    torch.testing.assert_close(values.grad, (dropped != 0).to(dtype) / (1 - rate))


def plain_autocast(backbone):
    """Takes away the 16-bit copies, which leaves torch to cast each weight as it is used."""
    backbone.round_weights = lambda dtype, output_too: None
    return backbone


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("kind", PACKED)
@pytest.mark.parametrize(
    ("tied", "values"),
    [
        (True, {}),
        (True, {"fluency_weight": 1}),
        (False, {"fluency_weight": 1, "accumulation": 2, "batch_size": 4}),
        (True, {"prompt": "dart", "fluency_weight": 1, "accumulation": 2, "backbone_lr": 3e-4}),
        (True, {"prompt": "dart", "fluency_weight": 1, "freeze_backbone": True}),
    ],
)
def test_training_on_kept_copies_equals_training_under_autocast(tied, values, kind, precision, device):
    trial = tiny.trial(precision=precision, max_steps=3, lr=1e-3, weight_decay=5, **values)
    ours, plain = (tiny.backbone(kind, device, tie_word_embeddings=tied) for _ in range(2))
    trained = [tiny.train(each, trial).classifier for each in (ours, plain_autocast(plain))]
    assert ours.rounded_layers
    weights = zip(
        ours.model.named_parameters(), plain.model.parameters(), ours.pretrained.parameters(), strict=True
    )
    for (name, actual), expected, start in weights:
        if actual.ndim > 1:  # the gradient of a key's bias is only rounding error, which Adam would follow
            assert (actual - expected).norm() <= 0.1 * (expected.cpu() - start).norm(), name
    np.testing.assert_allclose(*(each.predict(trial.dev.texts) for each in trained), atol=0.02)
    if not trial.config.freeze_backbone:
        assert torch.equal(
            ours.rounded_layers.rounded.values, ours.rounded_layers.block.to(DTYPES[precision])
        )


@pytest.mark.parametrize("kind", ["roberta", "modernbert"])
def test_rows_of_very_different_lengths_attend_in_groups_and_match_stock(kind):
    backbone = tiny.backbone(kind)
    stock = copy.deepcopy(backbone.pretrained)
    data = Rows(tuple("fun film " * n for n in (2, 240, 3, 120, 1, 125, 4)), (0, 1, 0, 1, 1, 0, 1))
    classifier = Classifier(backbone, tiny.config(max_length=512), "fp32")
    rows = classifier.encode(data.texts)
    assert len(ByLength(pack(rows, backbone.device).lengths, 4, backbone.device)._sizes) == 3

    logits = stock_forward(stock, [row.ids for row in rows]).logits[range(7), [row.mask_at for row in rows]]
    words = backbone.tokenizer.convert_tokens_to_ids(["terrible", "great"])
    F.cross_entropy(logits[:, words], torch.tensor(data.labels)).backward()
    Objective(classifier, data)(range(7), np.random.default_rng(0))["total"].backward()
    assert_same_gradients(backbone.model, stock)

"""LM-BFF's demonstrations and PET's ensemble."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F
from workspace import counts, invoke_json, write_tsv

from sweep.data.splits import load_splits
from sweep.data.tasks import TASKS
from sweep.reports.analyses import word_blocks
from trainables.class_loss import probabilities
from trainables.classifier import Classifier
from trainables.ensemble import start_training
from trainables.model import Model
from trainables.objective import Objective
from trainables.rows import NO_ROWS, Rows

TEMPLATES = ["{text} [It was] {mask}[.]", "{mask} ! {text}", "so {text} is {mask}"]
ENSEMBLE = {"ensemble": " || ".join(TEMPLATES[1:]), "max_steps": 6, "eval_every": 3}
UNSEEN = tiny.rows(10, seed=5).texts


def trained(trial):
    training = start_training(tiny.backbone(), trial, tiny.score)
    while not training.done:
        training.advance()
    return training


def test_demonstrations_are_the_stock_model_on_the_joined_text():
    backbone, rows = tiny.backbone(), Rows(("so dull", "very fun"), (0, 1))
    classifier = Objective(Classifier(backbone, tiny.config(demonstrations=True), "fp32"), rows).classifier
    joined = "the film it was <mask> . </s> so dull it was terrible . </s> very fun it was great ."
    ids = torch.tensor([backbone.tokenizer(joined)["input_ids"]])
    logits = backbone.pretrained(ids).logits[ids == backbone.tokenizer.mask_token_id].detach()
    expected = logits[:, backbone.tokenizer.convert_tokens_to_ids(["terrible", "great"])]
    assert classifier.predict(("the film",)) == pytest.approx(expected.numpy(), abs=1e-5)
    assert np.isfinite(classifier.predict(("film " * 2000,))).all()


def test_a_row_is_never_its_own_demonstration():
    rows = Rows(("so dull", "very fun", "quite superb"), (0, 1, 1))
    objective = Objective(
        Classifier(backbone := tiny.backbone(), tiny.config(demonstrations=True), "fp32"), rows
    )
    rng = np.random.default_rng(0)
    shown = {
        row: {backbone.tokenizer.decode(objective.demonstrations.draw(rng, row)) for _ in range(20)}
        for row in (0, 1)
    }
    assert shown[0] == {"very fun it was great . </s>", "quite superb it was great . </s>"}
    assert shown[1] == {"so dull it was terrible . </s> quite superb it was great . </s>"}


def test_an_ensemble_is_the_mean_of_its_members_trained_alone():
    alone = [
        tiny.train(tiny.backbone(), tiny.trial(13 + i, template=each, max_steps=6)).classifier.predict(UNSEEN)
        for i, each in enumerate(TEMPLATES)
    ]
    assert trained(tiny.trial(**ENSEMBLE)).classifier.predict(UNSEEN) == pytest.approx(
        np.mean(alone, 0), abs=1e-5
    )


def test_the_student_is_taught_the_ensembles_softened_labels():
    trial = replace(tiny.trial(**ENSEMBLE, unlabelled=10), unlabelled=UNSEEN)
    soft = probabilities(
        trained(replace(trial, unlabelled=(), dev=NO_ROWS)).classifier.predict(UNSEEN) / 2, False
    )
    student = start_training(tiny.backbone(), trial, tiny.score)
    objective, unlabelled_rows = student._objective.eval(), range(16, 26)
    expected = F.cross_entropy(torch.tensor(student.classifier.predict(UNSEEN)).double(), torch.tensor(soft))
    assert objective(unlabelled_rows, np.random.default_rng(0))["class"].item() == pytest.approx(
        expected.item(), abs=1e-5
    )
    assert [student.advance().step for _ in range(2)] == [3, 6]
    assert student.done


def test_unlabelled_texts_are_in_no_split(space):
    spare = Rows(tuple(f"spare {i}" for i in range(10, 50)), (0,) * 40)
    write_tsv(
        space.data / "original/SST-2/train.tsv",
        space.test_rows + tiny.rows(32, 13) + tiny.rows(32, 14) + spare,
    )
    [split] = load_splits(TASKS["sst2"], "files", space.data, [16, 16], [13], unlabelled=99).values()
    assert sorted(split.unlabelled) == list(spare.texts)


def test_nearest_words_of_an_untrained_dart_prompt_are_its_own(tmp_path):
    tiny.export(tmp_path, prompt="dart", max_steps=0)
    [table] = word_blocks(Model.load(tmp_path))
    assert [(row[1], row[-1]) for row in table.rows] == [("it", "1.00"), ("was", "1.00"), (".", "1.00")]


@pytest.mark.parametrize(
    ("name", "pool", "models"),
    [("lmbff", False, 1), ("pet", False, 3), pytest.param("pet", True, 1, marks=pytest.mark.slow)],
)
def test_a_sweep_exports_the_model_that_it_tested(shared_ray, space, name, pool, models):
    if pool:
        write_tsv(space.data / "original/SST-2/train.tsv", tiny.rows(60, 99))
    where = ["--data-dir", space.data, "--model", space.model, "--out", space.out, "--seeds", "13"]
    short = ["--set", "lr=3e-3", "--set", "batch_size=8", "--set", "max_steps=4", "--precision", "fp32"]
    assert counts(invoke_json("run", "--space", name, *where, *short)) == (1, 1, 0, 0)
    model, tested = (
        Model.load(space.out),
        np.array([row["probability_positive"] for row in space.table("predictions")]),
    )
    assert len(model.classifiers) == models
    odds = model.predict_proba(space.test_rows.texts) ** model.card.temperature
    assert odds[:, 1] / odds.sum(1) == pytest.approx(tested, abs=1e-4)

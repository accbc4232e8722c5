"""An exported model predicts as it did in training, wherever it is."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import requests
import tiny
import torch
from processes import guarded, launch, served_model
from transformers import pipeline

from sweep.pyfunc import start_pyfunc_folder
from trainables.card import Card
from trainables.class_loss import probabilities
from trainables.errors import InputError
from trainables.label_words import with_label_words
from trainables.model import Model
from trainables.prompts import PROMPTS
from trainables.rows import Rows

TEXTS = (*tiny.rows(12, seed=5).texts, "a <mask> and {mask}", "film " * 700)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """For each prompt, a folder that has been moved, and the probabilities from before it was saved."""
    models = {}
    for prompt in PROMPTS:
        written, moved = tmp_path_factory.mktemp("written"), tmp_path_factory.mktemp("moved here") / "model"
        classifier = tiny.export(written, prompt=prompt, class_means=prompt in ("dart", "hybrid"))
        start_pyfunc_folder(moved, Card.read(written))
        shutil.copytree(written, moved, dirs_exist_ok=True)
        shutil.rmtree(written)
        models[prompt] = moved, probabilities(classifier.predict(TEXTS) / 2, multilabel=False)
    return models


@pytest.fixture(scope="module")
def model(exported):
    return Model.load(exported["dart"][0])


def test_a_fresh_offline_process_gives_the_same_probabilities(exported, tmp_path):
    script = (
        "import json, sys, promptsweep; texts = json.load(sys.stdin); "
        "print([promptsweep.load(folder).predict_proba(texts).tolist() for folder in sys.argv[1:]])"
    )
    folders, expected = zip(*exported.values(), strict=True)
    environment = guarded(tmp_path) | {"HF_HOME": str(tmp_path / "no cache")}
    process = launch([sys.executable, "-c", script, *folders], cwd=tmp_path, env=environment, stdin=-1)
    output, messages = process.communicate(json.dumps(TEXTS))
    assert np.array(json.loads(output)) == pytest.approx(np.array(expected), abs=1e-6)
    assert (messages, (tmp_path / "contacts").read_text()) == ("", "")


@pytest.mark.parametrize(
    "prompt", [pytest.param(name, marks=() if name == "ptuning" else pytest.mark.slow) for name in PROMPTS]
)
def test_the_mlflow_server_gives_the_same_probabilities(exported, prompt, tmp_path):
    folder, expected = exported[prompt]
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", folder, "--env-manager", "local"]
    with served_model(command, guarded(tmp_path), cwd=tmp_path) as url:
        for request in (
            {"dataframe_records": [{"text": text} for text in (*TEXTS, " ")]},
            {"inputs": {"text": [*TEXTS, " "]}},
            {"inputs": [*TEXTS, " "]},
        ):
            response = requests.post(f"{url}/invocations", json=request, timeout=60)
            assert response.ok, response.text
            *answers, blank = response.json()["predictions"]
            answered = [[answer["probability_bad"], answer["probability_good"]] for answer in answers]
            assert np.array(answered) == pytest.approx(expected, abs=1e-6)
            assert set(blank.values()) == {None}
    assert (tmp_path / "contacts").read_text() == ""


def test_the_backbone_of_a_discrete_prompt_is_a_stock_model(exported):
    folder, expected = exported["discrete"]
    fill = pipeline("fill-mask", model=str(folder / "backbone"), targets=["terrible", "great"])
    likelihoods = {each["token_str"]: each["score"] for each in fill(f"{TEXTS[0]} It was <mask>.")}
    assert (likelihoods["great"] / likelihoods["terrible"]) ** 0.5 == pytest.approx(
        expected[0, 1] / expected[0, 0], rel=1e-4
    )


def test_a_text_scores_the_same_in_any_company_container_or_thread(model, exported):
    expected = exported["dart"][1]
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda text: model.predict_proba([f" {text}\r\n"])[0], TEXTS))
    assert np.array(alone) == pytest.approx(expected, abs=1e-6)
    frame = pd.DataFrame({"id": range(len(TEXTS)), "text": TEXTS})
    for texts in (
        iter(TEXTS),
        frame[["text"]].to_numpy(),
        frame.text,
        frame,
        frame.rename(columns={"text": "x"})[["x"]],
    ):
        assert model.predict_proba(texts) == pytest.approx(expected, abs=1e-6)


def test_missing_texts_get_no_prediction(model):
    assert model.predict([]) == []
    for texts in (["fun", pd.NA, " ", float("nan")], pd.Series(["fun", pd.NA, "", None], dtype="string")):
        assert [label is None for label in model.predict(texts)] == [False, True, True, True]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one text", "a list of texts"),
        (["a", ("b", "c")], "single texts, but row 2 has 2"),
        (pd.DataFrame({"a": ["x"], "b": ["y"]}), "trained on text, but the columns are a, b"),
    ],
)
def test_mistaken_texts(model, texts, message):
    with pytest.raises(InputError, match=message):
        model.predict(texts)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("classifier.json", None, "holds no exported model"),
        ("classifier.json", '{"format": 2}', "from a later promptsweep"),
        ("classifier.json", "{", "is damaged"),
        ("prompt.safetensors", "x", "prompt.safetensors is damaged"),
        ("backbone/model.safetensors", "x", "does not load"),
        ("backbone/tokenizer.json", None, "Cannot use the model"),
    ],
)
def test_a_broken_model_is_refused(exported, tmp_path, name, content, message):
    folder = shutil.copytree(exported["dart"][0], tmp_path / "model")
    (folder / name).unlink() if content is None else (folder / name).write_text(content)
    with pytest.raises(InputError, match=message):
        Model.load(folder)


def test_loading_leaves_the_callers_random_numbers_alone(exported):
    state = torch.get_rng_state()
    Model.load(exported["ptuning"][0])
    assert torch.equal(state, torch.get_rng_state())


def test_label_words_are_those_that_the_model_finds_telling():
    """On a model that has been taught to answer `awful`, `superb` or `okay`."""
    backbone, rows, taught = tiny.backbone(), tiny.rows(24, classes=3), ("awful", "superb", "okay")
    tiny.train(backbone, tiny.trial(train=rows, dev=rows, label_words=taught, max_steps=120, eval_every=120))
    config = tiny.config(label_words=("0", "1", "2"), search_label_words=5)
    found = with_label_words(backbone, config, rows, "fp32")
    assert all(word in words.split() for word, words in zip(taught, found.label_words, strict=True))
    assert (found.search_label_words, len(set(" ".join(found.label_words).split()))) == (0, 15)

    lacking = rows.take(i for i, label in enumerate(rows.labels) if label != 1)
    assert len(set(with_label_words(backbone, config, lacking, "fp32").label_words)) == 3
    several = Rows(rows.texts, tuple((label,) for label in rows.labels))
    assert with_label_words(backbone, config, several, "fp32") == found

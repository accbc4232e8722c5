"""Mistakes end with status 2 and one message, before Ray starts or anything is written."""

import json
import shutil

import pytest
import tiny
from workspace import invoke

from sweep.folder import Folder, Manifest
from sweep.plan import make_plan
from sweep.request import Request


@pytest.fixture
def space(space, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("ray.init", lambda **_: pytest.fail("Ray was started"))
    return space


def refusal(*arguments):
    result = invoke(*arguments)
    assert result.exit_code == 2, result.output
    assert result.stderr.startswith("Error: ")
    assert len(result.stderr.splitlines()) <= 2
    return result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--space dart_slc", "Unknown space 'dart_slc'. Did you mean 'dart_scl'?"),
        ("--space mine.yaml", "mine.yaml does not exist"),
        ("--task SST-2", "Did you mean 'sst2'?"),
        ("--set batchsize=8", "Did you mean 'batch_size'?"),
        ("--set prompt=dort", "Did you mean 'dart'?"),
        ("--set lr", "--set takes KEY=VALUE"),
        ("--set lr=-1", "lr cannot be '-1': input should be greater than 0"),
        ("--set lr=nan", "finite"),
        ("--set batch_size=2.5", "batch_size cannot be '2.5'"),
        ("--set epochs=1,2", "epochs would have no effect, because max_steps overrides it"),
        ("--set prompt=discrete", "lr would have no effect"),
        ("--set metric=accuracy,f1", "metric takes one value"),
        ("--set metric=f1 --task trec", "trec has no metric f1"),
        ("--set label_words=a,b,c", "one for each of negative, positive"),
        ("--set label_words=Great,great", "same tokens"),
        ("--set template={text}", "needs {mask}"),
        ("--set template={text}{mask}{text2}", "cannot have {text2}"),
        ("--task mnli --set template={text}{mask}", "needs {text2}"),
        ("--set prompt=none", "The fluency loss needs a prompt with a mask"),
        ("--set prompt=ptuning --set template={text}{mask}", "square brackets"),
        ("--set prompt=discrete --set freeze_backbone=true", "nothing to train"),
        ("--set prompt=hybrid --set virtual_tokens=600", "lower virtual_tokens"),
        ("--set virtual_tokens=6,10", "virtual_tokens would have no effect, because prompt is dart"),
        ("--task tc --source hub", "tc is not on the Hub"),
        ("--task ade --source lm-bff", "not in LM-BFF's archive"),
        ("--task wcm", "no Chinese file"),
        ("--seeds 13,13", "twice"),
        ("--seeds 13,x", "whole numbers"),
        ("--seeds -1", "from 0"),
        ("--shots 1,2,3", "--shots takes one count"),
        ("--task demo --shots 26", "'account' needs 52 and has 50"),
        ("--trials 5", "--trials needs --search optuna"),
        ("--search optuna --trials 0", "at least 1"),
        ("--data-dir nowhere", "nowhere does not exist"),
        ("--task mr", "mr/test.csv does not exist"),
        ("--model nobody/nothing", "Cannot get the model nobody/nothing"),
        ("--model ./data", "no folder with a config.json"),
        ("--cpus-per-trial 3", "from 1 to 1 on this machine"),
        ("--cpus-per-trial many", "auto or a whole number"),
        ("--gpus-per-trial 0.25", "this machine has none"),
        ("--address head", "takes local, auto or the head's HOST:PORT"),
        ("--cuda-graphs", "needs a GPU"),
        ("--budget 10", "with its unit"),
        ("--budget 10m --search grid", "needs --search auto or optuna"),
        ("--search auto --scheduler asha", "by its own rules"),
        ("--gpus-per-trial 2", "a trial uses one card"),
        ("--out data", "holds files that are not a sweep's"),
    ],
)
def test_mistakes(space, arguments, message):
    assert message in refusal(*space.arguments(*arguments.split()))
    assert [path.name for path in space.path.iterdir()] == ["data"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: tiny.model().base_model.save_pretrained(folder), "no trained masked-LM head"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"half"), "does not load"),
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "tokenizer"),
    ],
)
def test_unusable_models(space, damage, message):
    damage(shutil.copytree(space.model, space.path / "model"))
    assert message in refusal(*space.arguments("--model", "model"))


def test_a_folder_belongs_to_one_sweep_and_one_command(space):
    request = Request("dart_scl", data_dir=space.data, model=str(space.model), seeds=[13])
    with Folder(space.out).claim(Manifest(identity=make_plan(request).identity)):
        assert "Another command is using" in refusal(*space.arguments())
    assert "its space is dart_scl, not dart" in refusal(*space.arguments("--space", "dart"))
    assert "holds no finished search" in refusal("final", "--from", space.out)

    manifest = space.out / "sweep.json"
    manifest.write_text(json.dumps({"format": 99}))
    assert "from a later promptsweep" in refusal(*space.arguments())
    manifest.write_text('{"form')
    assert "sweep.json is damaged" in refusal(*space.arguments())


def test_final_from_an_unknown_run(space):
    assert "neither a sweep's folder nor a run" in refusal("final", "--from", "0123")


def test_a_bad_tracking_uri_is_shown_without_its_password(space, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonsense://me:se@cret@localhost/db")
    message = refusal(*space.arguments())
    assert "Cannot use MLflow at nonsense://localhost/db" in message
    assert "cret" not in message


def test_the_default_store_is_in_the_working_folder_whatever_its_name(tmp_path, monkeypatch):
    folder = tmp_path / "50%20 done?#1"
    folder.mkdir()
    monkeypatch.chdir(folder)
    refusal("final", "--from", "0123")
    assert sorted(tmp_path.rglob("*")) == [folder, folder / "mlflow.db"]

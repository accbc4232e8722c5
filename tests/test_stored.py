"""What a release has stored must open whole in every later one. Never edit the files under `stored/`."""

import json
import shutil
from pathlib import Path

import pytest

from sweep.data.splits import load_splits
from sweep.data.tasks import TASKS
from sweep.folder import Manifest
from sweep.handover import FinishedSearch
from sweep.ledger import Record
from sweep.summary import Summary
from trainables import storage
from trainables.model import Model
from trainables.trial import ENGINE, Trial

STORED = Path(__file__).with_name("stored")
KINDS = {"sweep": Manifest, "search": FinishedSearch, "summary": Summary}


def holds(loaded, written):
    if isinstance(written, dict):
        return all(key in loaded and holds(loaded[key], value) for key, value in written.items())
    if isinstance(written, list):
        return len(loaded) == len(written) and all(map(holds, loaded, written))
    return loaded == written


@pytest.mark.parametrize("path", sorted(STORED.glob("format-*/**/*.json")), ids=lambda path: path.name)
def test_stored_files_open_whole(path):
    loaded = storage.load(KINDS.get(path.stem, Record), path)
    assert holds(loaded.model_dump(mode="json"), json.loads(path.read_text()))


def test_a_stored_trial_keeps_its_key_until_the_engine_changes():
    records = [storage.load(Record, path) for path in STORED.glob("format-1/ledger/*.json")]
    [record] = [record for record in records if record.stage == "search"]
    split, made = (
        load_splits(TASKS["demo"], "package", None, [16] * 4, [record.seed])[record.seed],
        record.provenance,
    )
    trial = Trial(
        record.config, split.train, split.dev, record.seed, made["model_revision"], made["precision"]
    )
    assert (trial.key == record.key) == (made["engine"] == str(ENGINE))


@pytest.mark.parametrize(
    "card", sorted(STORED.glob("model-*/*/classifier.json")), ids=lambda path: path.parent.name
)
def test_a_stored_model_predicts_as_it_did(card, tmp_path):
    """To save space, the models of one format share a backbone."""
    home = card.parents[1]
    shutil.copytree(home / "backbone", shutil.copytree(card.parent, tmp_path / "model") / "backbone")
    expected = json.loads((home / "expected.json").read_text())
    answers = Model.load(tmp_path).columns(expected["texts"])["probability_good"]
    assert answers == pytest.approx(expected["probability_good"][card.parent.name], abs=1e-4)

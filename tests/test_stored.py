"""What a release has stored must open whole in every later one. Never edit the files under `stored/`."""

import json
from pathlib import Path

import pytest

from sweep.data.splits import load_splits
from sweep.data.tasks import TASKS
from sweep.folder import Manifest
from sweep.handover import FinishedSearch
from sweep.ledger import Record
from sweep.summary import Summary
from trainables import storage
from trainables.trial import ENGINE, Trial

STORED = Path(__file__).with_name("stored")
KINDS = {"sweep": Manifest, "search": FinishedSearch, "summary": Summary}


def holds(loaded, written):
    if isinstance(written, dict):
        return all(key in loaded and holds(loaded[key], value) for key, value in written.items())
    if isinstance(written, list):
        return len(loaded) == len(written) and all(map(holds, loaded, written))
    return loaded == written


@pytest.mark.parametrize("path", sorted(STORED.rglob("*.json")), ids=lambda path: path.name)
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

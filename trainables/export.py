"""A trained classifier's weights as files, which refer to nothing outside their folder."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from trainables.backbone import Backbone
from trainables.classifier import Classifier
from trainables.config import TrialConfig
from trainables.device import default_device
from trainables.ensemble import Ensemble
from trainables.errors import InputError, first_line
from trainables.trial import Weights

_BACKBONE, _PROMPT = "backbone", "prompt.safetensors"


def save_classifier(classifier: Classifier, folder: Path) -> None:
    backbone = classifier.backbone
    # Through the stock model, whose config knows nothing of packed rows.
    backbone.pretrained.save_pretrained(folder / _BACKBONE, state_dict=backbone.model.state_dict())
    backbone.tokenizer.save_pretrained(folder / _BACKBONE)
    # Copies, since safetensors refuses two names for one tensor.
    save_file({name: weight.clone() for name, weight in _added(classifier).items()}, folder / _PROMPT)


def member_folders(folder: Path, config: TrialConfig) -> list[Path]:
    return [folder / f"member-{i + 1}" for i in range(len(config.members()))] if config.ensemble else [folder]


def packed_weights(classifier: Classifier | Ensemble) -> Weights:
    """The files as memory maps, which outlive their folder and take no room on the heap."""
    with tempfile.TemporaryDirectory() as scratch:
        members = classifier.members() if isinstance(classifier, Ensemble) else [classifier]
        for member, folder in zip(members, member_folders(Path(scratch), classifier.config), strict=True):
            save_classifier(member, folder)
        paths = (path for path in Path(scratch).rglob("*") if path.is_file())
        files = {str(path.relative_to(scratch)): np.asarray(np.memmap(path, mode="r")) for path in paths}
    return Weights(classifier.config, files)


def load_classifier(folder: Path, config: TrialConfig, precision: str) -> Classifier:
    if not (folder / _BACKBONE).is_dir():  # transformers would take the path for a name on the Hub
        raise InputError(f"Its folder {_BACKBONE} is missing.")
    with torch.random.fork_rng(devices=[]):  # a prompt starts at random, which must not disturb the caller
        classifier = Classifier(Backbone.load(str(folder / _BACKBONE), default_device()), config, precision)
    try:
        saved = load_file(folder / _PROMPT)
        for name, weight in _added(classifier).items():
            weight.copy_(saved[name])
    except Exception as error:  # safetensors raises its own kind
        raise InputError(f"Its {_PROMPT} is damaged: {first_line(error)}") from error
    return classifier


def _added(classifier: Classifier) -> dict[str, torch.Tensor]:
    return {name: weight for name, weight in classifier.state_dict().items() if not name.startswith("model.")}

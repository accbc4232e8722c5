"""The files that make an exported model an MLflow model too."""

import os
import warnings
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

import trainables
from trainables.card import Card

_REQUIRED = ("mlflow", "numpy", "pandas", "pydantic", "safetensors", "torch", "transformers")


def start_pyfunc_folder(folder: Path, card: Card) -> None:
    """It takes the code that predicts along, so that a server needs no promptsweep."""
    import mlflow.pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema
    from mlflow.types.schema import Array, DataType

    prediction = ColSpec(Array(DataType.string) if card.multilabel else DataType.string, "prediction")
    probabilities = [ColSpec(DataType.double, f"probability_{label}") for label in card.labels]
    texts = [ColSpec(DataType.string, name) for name in card.text_columns]
    # MLflow would otherwise copy in the project files of whatever folder the command ran in.
    with patch.dict(os.environ, {"MLFLOW_UV_AUTO_DETECT": "false"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example")  # one would have to be a user's text
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module="trainables.serving",
            code_paths=[str(Path(trainables.__file__).parent)],
            signature=ModelSignature(Schema(list(texts)), Schema([prediction, *probabilities])),
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _REQUIRED],
        )

"""What MLflow calls to load and serve an exported model. Stored models name this module."""

import pandas as pd

from trainables.model import Model


class _Served:
    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, texts: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(self._model.columns(texts), dtype=object)


def _load_pyfunc(folder: str) -> _Served:
    return _Served(Model.load(folder))

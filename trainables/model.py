"""An exported model: texts in, labels and calibrated probabilities out."""

import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np

from trainables.card import CARD, Card
from trainables.class_loss import label_names, prediction_columns, probabilities
from trainables.cleaning import text_of
from trainables.device import DTYPES, best_precision, default_device
from trainables.errors import InputError, unknown_name
from trainables.rows import Text, sides

_ROWS_AT_ONCE = 2048  # whose tokens are held in memory


class Model:
    """A text is a string, or two for a model of pairs. A blank one, or half a pair, gets no prediction."""

    def __init__(self, folder: Path, card: Card, precision: str) -> None:
        from trainables.export import (
            load_classifier,
            member_folders,
        )  # slow, and not needed to refuse a folder

        self.folder, self.card, self.precision = folder, card, precision
        self.labels, self.text_columns, self.multilabel = card.labels, card.text_columns, card.multilabel
        members = zip(member_folders(folder, card.config), card.config.members(), strict=True)
        self.classifiers = [load_classifier(*member, precision) for member in members]
        self._lock = threading.Lock()  # a pass hooks into the model, and a server calls from many threads

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, precision: str = "auto") -> Self:
        """From a model's folder or its sweep's. `auto` is the precision of training, where that is native."""
        if precision not in ("auto", *DTYPES):
            raise unknown_name("precision", precision, ["auto", *DTYPES])
        given = Path(folder).expanduser().resolve()
        path = next((path for path in (given, given / "model") if (path / CARD).is_file()), None)
        if path is None:
            raise InputError(f"{given} holds no exported model: it has no {CARD}. Name a sweep's model/.")
        card = Card.read(path)
        if precision == "auto":
            precision = card.precision if card.precision == best_precision(default_device()) else "fp32"
        try:
            return cls(path, card, precision)
        except InputError as error:
            raise InputError(f"Cannot use the model in {path}. {error}") from error

    def predict(self, texts: Iterable[Text | None]) -> list[Any]:
        """The label of each text, or its list of labels."""
        return label_names(self.predict_proba(texts), self.labels, self.multilabel)

    def columns(self, texts: Iterable[Text | None]) -> dict[str, list[Any]]:
        """`prediction`, and `probability_<label>` for each label."""
        return prediction_columns(self.predict_proba(texts), self.labels, self.multilabel)

    def predict_proba(self, texts: Iterable[Text | None]) -> np.ndarray:
        """[texts, labels], with NaN for a missing text."""
        checked = self._checked(texts)
        result = np.full((len(checked), len(self.labels)), np.nan)
        present = [(row, text) for row, text in enumerate(checked) if all(sides(text))]
        for start in range(0, len(present), _ROWS_AT_ONCE):
            rows, some = zip(*present[start : start + _ROWS_AT_ONCE], strict=True)
            with self._lock:
                logits = np.mean(
                    [each.predict_rows(each.layout.encode(some)) for each in self.classifiers], 0
                )
            result[list(rows)] = probabilities(logits.astype(float) / self.card.temperature, self.multilabel)
        return result

    def _checked(self, texts: Any) -> list[Text]:
        if isinstance(texts, str):
            raise InputError("Pass a list of texts, also for one text.")
        if hasattr(texts, "columns"):  # a DataFrame, which would iterate over its columns' names
            texts = self._own_columns(texts)
        if hasattr(texts, "to_numpy"):  # pandas has missing values of its own
            texts = texts.to_numpy(dtype=object, na_value=None).tolist()
        elif isinstance(texts, np.ndarray):
            texts = texts.tolist()
        checked: list[Text] = []
        for text in texts:
            parts = [text_of(part) for part in (text if isinstance(text, tuple | list) else [text])]
            if any(parts) and len(parts) != len(self.text_columns):
                takes = "pairs of texts" if len(self.text_columns) == 2 else "single texts"
                raise InputError(f"This model takes {takes}, but row {len(checked) + 1} has {len(parts)}.")
            checked.append((parts[0], parts[1]) if len(parts) == 2 else "".join(parts))
        return checked

    def _own_columns(self, frame: Any) -> Any:
        if set(self.text_columns) <= set(frame.columns):
            return frame[list(self.text_columns)]
        if len(frame.columns) != len(self.text_columns):
            raise InputError(
                f"The model was trained on {' and '.join(self.text_columns)}, but the columns are "
                f"{', '.join(map(str, frame.columns))}. Pass only the texts."
            )
        return frame

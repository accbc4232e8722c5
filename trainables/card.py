"""`classifier.json`: all that an exported model is besides its weights."""

from pathlib import Path

from trainables import storage
from trainables.config import TrialConfig

CARD = "classifier.json"


class Card(storage.Stored, frozen=True):
    labels: tuple[str, ...]
    text_columns: tuple[str, ...]
    multilabel: bool
    config: TrialConfig  # with the label words that were searched for
    precision: str
    temperature: float  # divides the logits
    # Where it came from. None of this affects a prediction.
    key: str  # a hash of all that decided it
    pretrained: str
    revision: str
    seed: int
    rows: int
    updates: int
    test: dict[str, float] | None = None

    @classmethod
    def read(cls, folder: Path) -> "Card":
        return storage.load(cls, folder / CARD)

"""A chat model at the endpoint that the user names, in the place of a checkpoint."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from sweep.checkpoint import Checkpoint
from sweep.data.tasks import Task
from trainables.chat import Chat, ChatError
from trainables.config import TrialConfig
from trainables.errors import InputError
from trainables.rows import digest


@dataclass(frozen=True)
class Endpoint(Checkpoint):
    chat: Chat

    @classmethod
    def of(cls, url: str, model: str, task: Task) -> "Endpoint":
        if task.multilabel and any("," in label for label in task.labels):
            raise InputError("A chat model separates labels by commas, so their names cannot hold one.")
        chat = Chat(
            url, model, task.about, task.labels, task.multilabel, os.environ.get("OPENAI_API_KEY", "")
        )
        return cls(model, Path(os.devnull), digest(repr(chat)), chat)

    @property
    def weight_bytes(self) -> int:
        return 0

    def check(self, configs: Iterable[TrialConfig]) -> None:
        if not find_spec("openai"):
            raise InputError("Asking a chat model needs the OpenAI client: pip install openai")
        try:
            # A copy, since a client cannot be sent to a worker.
            Chat(**vars(self.chat)).reply([{"role": "user", "content": "Say yes."}], most_tokens=2)
        except ChatError as error:
            raise InputError(f"{error}\nCheck --endpoint, the model's name and OPENAI_API_KEY.") from None


def checked_url(url: str) -> str:
    """It is stored with the results, so it may hold no secret. Nor is it quoted here."""
    try:
        parts = urlsplit(url)
        is_plain = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_plain = False
    if not is_plain or set("@?#") & set(url):
        raise InputError(
            "--endpoint takes a plain address such as http://localhost:8000/v1. Put a key in OPENAI_API_KEY."
        )
    return url.rstrip("/")

"""Classifying by asking a chat model at an OpenAI-compatible endpoint."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from trainables.errors import first_line
from trainables.rows import Rows, Text, membership, sides

TEXTS_PER_REQUEST = 10
_MOST_EXAMPLES, _REQUESTS_AT_ONCE = 100, 4
_CHARACTERS_PER_TOKEN = 4
_RULED_OUT = -100.0  # the logit of a label that the answer does not name, and minus that of one that it does


class ChatError(RuntimeError):
    pass


@dataclass(frozen=True)
class Chat:
    url: str
    model: str
    about: str  # what the labels tell, if the task says
    labels: tuple[str, ...]
    multilabel: bool
    key: str = field(repr=False, compare=False)

    def classify(
        self, texts: Sequence[Text], examples: Rows, max_length: int
    ) -> tuple[np.ndarray, list[str]]:
        """Logits, which are NaN where an answer cannot be parsed, and the replies that had such an answer."""
        opening = [{"role": "system", "content": self._instruction}]
        members = membership(examples.labels, len(self.labels))
        for start in range(0, min(len(examples), _MOST_EXAMPLES), TEXTS_PER_REQUEST):
            some = slice(start, start + TEXTS_PER_REQUEST)
            answers = [", ".join(np.array(self.labels)[row]) or "none" for row in members[some]]
            opening.append({"role": "user", "content": _question(examples.texts[some], max_length)})
            opening.append({"role": "assistant", "content": _numbered(answers)})

        def ask(batch: Sequence[Text]) -> tuple[np.ndarray, str]:
            longest = sum(map(len, self.labels)) if self.multilabel else max(map(len, self.labels))
            question = {"role": "user", "content": _question(batch, max_length)}
            reply = self.reply([*opening, question], most_tokens=len(batch) * (longest + 5))
            return self.parse(reply, len(batch)), reply

        batches = (
            texts[start : start + TEXTS_PER_REQUEST] for start in range(0, len(texts), TEXTS_PER_REQUEST)
        )
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            results = list(pool.map(ask, batches))
        faulty = [reply for logits, reply in results if np.isnan(logits).any()]
        return np.concatenate([logits for logits, _ in results]), faulty

    def reply(self, messages: list[dict[str, str]], most_tokens: int) -> str:
        try:
            answer = self._client.chat.completions.create(
                model=self.model, messages=messages, temperature=0, max_tokens=most_tokens
            )
            return self._without_key(answer.choices[0].message.content or "")
        except Exception as error:  # also where the server is not what it was taken for
            raise ChatError(
                f"{self.url} did not answer: {self._without_key(first_line(error))[:300]}"
            ) from None

    def parse(self, reply: str, count: int) -> np.ndarray:
        """An answer counts only if all lines with its number agree, and name nothing but labels."""
        answers = defaultdict(set)
        for number, answer in re.findall(r"^[ *]*(\d{1,3})[*]*[.:)](.*)$", reply, re.MULTILINE):
            answers[int(number)].add(
                frozenset(map(_plain, answer.split(",") if self.multilabel else [answer]))
            )
        names, logits = list(map(_plain, self.labels)), np.full((count, len(self.labels)), np.nan)
        for row in range(count):
            named = answers[row + 1].pop() if len(answers[row + 1]) == 1 else frozenset([""])
            if all(names.count(name) == 1 for name in named) or (self.multilabel and named == {"none"}):
                logits[row] = [-_RULED_OUT if name in named else _RULED_OUT for name in names]
        return logits

    @property
    def _instruction(self) -> str:
        topic = f" The task: {self.about}." if self.about else ""
        wanted = "all its labels, separated by commas, or none" if self.multilabel else "its one label"
        return (
            f"Classify each numbered text.{topic} The labels are: {', '.join(self.labels)}. "
            f"Answer with a line for each text, and nothing else: its number, a colon, and {wanted}."
        )

    @cached_property
    def _client(self) -> Any:
        from openai import OpenAI

        return OpenAI(base_url=self.url, api_key=self.key or "none", max_retries=4, timeout=300)

    def _without_key(self, text: str) -> str:
        """Some servers quote a key that they refuse."""
        return text.replace(self.key, "<key>") if len(self.key) >= 8 else text


def _question(texts: Sequence[Text], max_length: int) -> str:
    """Quoted, so that no text can pass for another line."""
    limit = max_length * _CHARACTERS_PER_TOKEN
    quoted = ((json.dumps(side[:limit], ensure_ascii=False) for side in sides(text)) for text in texts)
    return _numbered([" and ".join(own) for own in quoted])


def _numbered(lines: Sequence[str]) -> str:
    return "\n".join(f"{number}: {line}" for number, line in enumerate(lines, 1))


def _plain(label: str) -> str:
    return " ".join(label.casefold().replace("_", " ").strip(" \r*`\"'.").split())

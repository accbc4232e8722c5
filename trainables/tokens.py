"""Texts and a template, as token ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainables.errors import InputError
from trainables.template import Part, parse_template

NO_SLOT = -1


@dataclass(frozen=True)
class TokenRow:
    ids: np.ndarray  # [length]
    slots: np.ndarray  # [length]: the prompt vector that replaces each token's embedding, or NO_SLOT
    text_at: np.ndarray  # where the text's own tokens are
    mask_at: int


class Layout:
    """A template tokenised for one model.

    Each text is tokenised apart from the template and spliced in by position, so nothing in it can be taken
    for a slot or the mask, and cutting it never touches the template.
    """

    def __init__(self, tokenizer: Any, template: str, label_words: Sequence[str], max_length: int) -> None:
        self.tokenizer = tokenizer
        self.mask_id: int = tokenizer.mask_token_id
        self.soft_ids: list[int] = []
        self.label_ids: list[list[int]] = []

        opening, closing = self._special_frame()
        tokens = [(token, NO_SLOT) for token in opening]
        context = ""
        for part in parse_template(template):
            if part.kind == "text":
                self._text_start, self._text_lead = len(tokens), part.lead
            elif part.kind == "mask":
                self._mask_at = len(tokens)
                tokens.append((self.mask_id, NO_SLOT))
                self.label_ids = self._label_ids(context, part.lead, label_words)
            else:
                tokens += self._word_tokens(context, part)
            context += part.lead + (part.words or "x")
        tokens += [(token, NO_SLOT) for token in closing]
        self._ids, self._slots = np.array(tokens).T

        self._room = max_length - len(tokens)
        if self._room < 1:
            raise InputError(
                f"The template takes {len(tokens)} of the {max_length} tokens in a row, which leaves none "
                "for the text. Shorten it or raise max_length."
            )

    def encode(self, texts: Sequence[str]) -> list[TokenRow]:
        # Some vocabularies match "<mask>" in a text even when special tokens are split.
        reserved = np.array(self.tokenizer.all_special_ids)
        rows = []
        for ids in self._tokenise([self._text_lead + text.strip() if text.strip() else "" for text in texts]):
            text = np.array(ids[: self._room], dtype=np.int64)
            if self.tokenizer.unk_token_id is not None:
                text[np.isin(text, reserved)] = self.tokenizer.unk_token_id
            start = self._text_start
            rows.append(
                TokenRow(
                    ids=np.insert(self._ids, start, text),
                    slots=np.insert(self._slots, start, np.full(len(text), NO_SLOT)),
                    text_at=np.arange(start, start + len(text)),
                    mask_at=self._mask_at + (len(text) if self._mask_at >= start else 0),
                )
            )
        return rows

    def _tokenise(self, texts: list[str]) -> list[list[int]]:
        encoded = self.tokenizer(texts, add_special_tokens=False, split_special_tokens=True, verbose=False)
        return encoded["input_ids"]

    def _special_frame(self) -> tuple[list[int], list[int]]:
        """The special tokens that this tokeniser puts before and after a sentence."""
        framed = self.tokenizer(self.tokenizer.mask_token)["input_ids"]
        middle = framed.index(self.mask_id)
        special = set(self.tokenizer.all_special_ids)
        return [token for token in framed[:middle] if token in special], framed[middle + 1 :]

    def _in_context(self, context: str, words: str) -> list[int]:
        """`words` as they tokenise after `context`; alone, SentencePiece would add a space before them."""
        before, whole, alone = self._tokenise([context, context + words, words])
        return whole[len(before) :] if whole[: len(before)] == before else alone

    def _word_tokens(self, context: str, part: Part) -> list[tuple[int, int]]:
        ids = self._in_context(context, part.lead + part.words)
        if part.kind != "soft":
            return [(token, NO_SLOT) for token in ids]
        first_slot = len(self.soft_ids)
        self.soft_ids += ids
        return [(token, slot) for slot, token in enumerate(ids, first_slot)]

    def _label_ids(self, context: str, lead: str, words: Sequence[str]) -> list[list[int]]:
        label_ids: list[list[int]] = []
        for word in words:
            # A piece that is only the leading space says nothing about the class.
            ids = [i for i in self._in_context(context, lead + word) if self.tokenizer.decode([i]).strip()]
            if not ids or self.tokenizer.unk_token_id in ids:
                raise InputError(
                    f"The model's vocabulary cannot spell the label word '{word}'. Pick another."
                )
            for other, other_ids in zip(words, label_ids, strict=False):
                if sorted(ids * len(other_ids)) == sorted(other_ids * len(ids)):  # the same mean
                    raise InputError(
                        f"The label words '{other}' and '{word}' are the same tokens to this model, so it "
                        "could not tell their classes apart. Change one."
                    )
            label_ids.append(ids)
        return label_ids

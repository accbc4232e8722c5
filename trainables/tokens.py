"""Texts and a template, as token ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainables.errors import InputError
from trainables.rows import Text, sides
from trainables.template import EDITS, TEXT_SLOTS, Part, parse_template

NO_SLOT = -1


@dataclass(frozen=True)
class TokenRow:
    ids: np.ndarray  # [length]
    slots: np.ndarray  # [length]: the prompt vector that replaces each token's embedding, or NO_SLOT
    segments: np.ndarray  # [length]: 1 after the separator of a pair, if the tokeniser marks that
    text_at: np.ndarray  # where the text's own tokens are
    mask_at: int  # the first token, if the template has no mask


class Layout:
    """A template tokenised for one model.

    Each text is tokenised apart from the template and spliced in by position, so nothing in it can be taken
    for a slot or the mask, and cutting it never touches the template. Virtual tokens come on top of
    `max_length`, as far as the model's `positions` allow.
    """

    def __init__(
        self,
        tokenizer: Any,
        template: str,
        label_words: Sequence[str],
        max_length: int,
        positions: int = 512,
        soft_words: bool = False,
        virtual_tokens: int = 0,
    ) -> None:
        self.tokenizer = tokenizer
        self.mask_id: int = tokenizer.mask_token_id
        self.soft_ids: list[int] = []  # the token in each slot
        self.label_ids: list[list[int]] = []
        self._tokens: list[tuple[int, int, int]] = []  # the template's: id, slot and segment
        self._texts: list[tuple[Part, int, int]] = []  # each text's slot, place among those, and segment
        self._mask_at = self._segment = 0
        self._before_mask = "", ""  # the template up to there, and the white space

        opening, separator, closing, second_segment = self._special_frame()
        self._add(opening)
        self.opening = len(opening)  # how many special tokens start a row
        context, virtual = "", 0
        for part in parse_template(template):
            if part.kind in TEXT_SLOTS:
                self._texts.append((part, len(self._tokens), self._segment))
            elif part.kind == "mask":
                self._mask_at = len(self._tokens)
                self._add([self.mask_id])
                self._before_mask = context, part.lead
                self.label_ids = self._label_ids(label_words)
            elif part.kind == "virtual":  # any id will do but padding's, which models skip
                self._add([tokenizer.unk_token_id or self.mask_id] * virtual_tokens, soft=True)
                virtual = virtual_tokens
            elif part.kind == "sep":
                self._add(separator)
                self._segment = second_segment
            else:
                ids = self._in_context(context, part.lead + part.words)
                self._add(ids, soft=soft_words and part.kind == "soft")
            context += part.lead + (part.words or "x")
        self._add(closing)

        longest = min(max_length + virtual, positions)
        self._room = longest - len(self._tokens)
        if self._room < len(self._texts):
            fix = "lower virtual_tokens" if virtual and longest == positions else "raise max_length"
            raise InputError(
                f"The prompt takes {len(self._tokens)} of the {longest} tokens in a row, which leaves none "
                f"for the text. Shorten the template or {fix}."
            )

    def encode(self, texts: Sequence[Text]) -> list[TokenRow]:
        template = np.array(self._tokens).T
        places = np.array([place for _, place, _ in self._texts])
        segments = [segment for *_, segment in self._texts]
        rows = []
        for pieces in zip(*(self._text_ids(part, texts) for part, *_ in self._texts), strict=True):
            lengths = _cut([len(piece) for piece in pieces], self._room)
            text = np.concatenate([piece[:length] for piece, length in zip(pieces, lengths, strict=True)])
            before = places.repeat(lengths)
            inserted = [text, np.full(len(text), NO_SLOT), np.repeat(segments, lengths)]
            ids, slots, row_segments = (
                np.insert(a, before, b) for a, b in zip(template, inserted, strict=True)
            )
            mask_at = self._mask_at + int((before <= self._mask_at).sum()) if self.label_ids else 0
            rows.append(TokenRow(ids, slots, row_segments, before + np.arange(len(text)), mask_at))
        return rows

    def whole_word(self, token: int) -> str | None:
        """The word that is this one token at the mask, if there is one."""
        word = self.tokenizer.decode([token]).strip()
        return word if word.isalpha() and self._at_mask(word) == [token] else None

    def _add(self, ids: list[int], soft: bool = False) -> None:
        for token in ids:
            self._tokens.append((token, len(self.soft_ids) if soft else NO_SLOT, self._segment))
            if soft:
                self.soft_ids.append(token)

    def _text_ids(self, part: Part, texts: Sequence[Text]) -> list[np.ndarray]:
        edited = [sides(text)[TEXT_SLOTS.index(part.kind)].strip() for text in texts]
        for edit in part.edits:
            edited = [EDITS[edit](text) for text in edited]
        # Some vocabularies match "<mask>" in a text even when special tokens are split.
        reserved, unknown = set(self.tokenizer.all_special_ids), self.tokenizer.unk_token_id
        replacement = dict.fromkeys(reserved, unknown) if unknown is not None else {}
        return [
            np.array([replacement.get(token, token) for token in ids[: self._room]], dtype=np.int64)
            for ids in self._tokenise([text and part.lead + text for text in edited])
        ]

    def _tokenise(self, texts: list[str]) -> list[list[int]]:
        encoded = self.tokenizer(texts, add_special_tokens=False, split_special_tokens=True, verbose=False)
        return encoded["input_ids"]

    def _special_frame(self) -> tuple[list[int], list[int], list[int], int]:
        """The special tokens before, between and after a pair, and the second text's segment id."""
        framed = self.tokenizer(self.tokenizer.mask_token, self.tokenizer.mask_token)
        ids, special = framed["input_ids"], set(self.tokenizer.all_special_ids)
        first = ids.index(self.mask_id)
        second = ids.index(self.mask_id, first + 1)
        opening, separator = (
            [i for i in run if i in special] for run in (ids[:first], ids[first + 1 : second])
        )
        segment = framed["token_type_ids"][second] if "token_type_ids" in framed else 0
        return opening, separator, ids[second + 1 :], segment

    def _in_context(self, context: str, words: str) -> list[int]:
        """`words` as they tokenise after `context`; alone, SentencePiece would add a space before them."""
        before, whole, alone = self._tokenise([context, context + words, words])
        return whole[len(before) :] if whole[: len(before)] == before else alone

    def _at_mask(self, word: str) -> list[int]:
        context, lead = self._before_mask
        # A piece that is only the leading space says nothing about the class.
        return [i for i in self._in_context(context, lead + word) if self.tokenizer.decode([i]).strip()]

    def _label_ids(self, words: Sequence[str]) -> list[list[int]]:
        label_ids: list[list[int]] = []
        for word in words:
            ids = self._at_mask(word)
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


def _cut(lengths: list[int], room: int) -> list[int]:
    """The lengths after taking tokens off the longer text until the row fits."""
    while sum(lengths) > room:
        lengths[lengths.index(max(lengths))] -= 1
    return lengths

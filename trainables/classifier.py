"""A backbone with a prompt: texts in, class logits out."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainables.backbone import Backbone
from trainables.batch import pack
from trainables.class_means import nearest_mean_head
from trainables.config import TrialConfig
from trainables.demonstrations import followed_by
from trainables.device import DTYPES
from trainables.errors import InputError
from trainables.head import Readout
from trainables.prompts import PROMPTS
from trainables.rows import Rows, Text, membership
from trainables.tokens import Layout, TokenRow

# Enough for efficient matrix products, and few enough that rows of one batch are of like length.
_PREDICTION_TOKENS = {"cpu": 1024, "cuda": 16384}

# A warm worker meets the same few templates and rows in trial after trial.
_layout = lru_cache(maxsize=32)(Layout)
_encode = lru_cache(maxsize=32)(Layout.encode)


def layout_for(backbone: Backbone, config: TrialConfig) -> Layout:
    prompt = PROMPTS[config.prompt]
    if prompt.reads_mask and not backbone.has_head:
        raise InputError(
            f"The model has no trained masked-LM head, so a {config.prompt} prompt would read random "
            "weights. Use another model, or the prompt none."
        )
    rows_in_one = 1 + config.demonstrations * len(config.label_words)
    return _layout(
        backbone.tokenizer,
        prompt.arrange(config.template),
        config.label_words[:1] if config.search_label_words else config.label_words,  # they only count
        config.max_length,
        backbone.max_length // rows_in_one,
        prompt.soft_words,
        config.virtual_tokens if prompt.virtual_tokens else 0,
    )


class Classifier(nn.Module):
    offsets: Tensor
    leanings: Tensor | None
    demonstrations: Tensor | None  # the tokens that follow each text in prediction, then -1s

    def __init__(self, backbone: Backbone, config: TrialConfig, precision: str) -> None:
        super().__init__()
        self.backbone = backbone
        self.config = config
        self.precision = precision
        self.layout = layout_for(backbone, config)
        self.model = backbone.model.eval().requires_grad_(not config.freeze_backbone)
        self.prompt = PROMPTS[config.prompt](backbone, self.layout, config)
        self.register_buffer("offsets", torch.zeros(len(config.label_words)))
        width = backbone.output_layer()[0].shape[1] if config.class_means else 0
        self.register_buffer("leanings", torch.zeros(len(self.offsets), width) if width else None)
        self.register_buffer(
            "demonstrations", torch.full([backbone.max_length], -1) if config.demonstrations else None
        )
        self.to(backbone.device)
        self.round_weights()
        if backbone.graphs:
            with self.autocast():
                backbone.graphs.check(backbone.embeddings)

    def round_weights(self) -> None:
        """Needed after any change to the model's weights but the optimizer's."""
        self.backbone.round_weights(DTYPES[self.precision], output_too=bool(self.config.fluency_weight))

    def encode(self, texts: tuple[Text, ...]) -> list[TokenRow]:
        return _encode(self.layout, texts)

    def read(
        self,
        rows: Sequence[TokenRow],
        vectors: Tensor,
        copies: Sequence[TokenRow] = (),
        at: Tensor | None = None,
    ) -> tuple[Readout, Readout, Readout]:
        """One pass, read at each row's first token, at its mask, and at the tokens `at` of the `copies`."""
        batch, count = pack([*rows, *copies], self.backbone.device), len(rows)
        tokens = [batch.starts[:count], batch.masks[:count]]
        if at is not None:
            tokens.append(batch.starts[count] + at)
        with self.autocast():
            readout = self.backbone.read(batch, torch.cat(tokens), vectors)
        return readout[:count], readout[count : 2 * count], readout[2 * count :]

    def logits(self, first: Readout, mask: Readout) -> Tensor:
        # In fp32: bf16 would round away the dev losses that break ties.
        with torch.autocast(self.backbone.device.type, enabled=False):
            logits = self.prompt.logits(first, mask) + self.offsets
            return logits if self.leanings is None else logits + mask.features.float() @ self.leanings.T

    def predict(self, texts: tuple[Text, ...]) -> np.ndarray:
        """Class logits, [texts, classes]."""
        return self.predict_rows(self.encode(texts))

    def predict_rows(self, rows: Sequence[TokenRow]) -> np.ndarray:
        return self.over_rows(rows, self.logits).cpu().numpy()

    @torch.no_grad()
    def over_rows(self, rows: Sequence[TokenRow], answer: Callable[[Readout, Readout], Tensor]) -> Tensor:
        """The `answer` at each row's first token and mask, without dropout."""
        self.eval()
        if self.demonstrations is not None:
            tokens = self.demonstrations[self.demonstrations >= 0].cpu().numpy()
            rows = [followed_by(row, tokens, self.backbone.max_length) for row in rows]
        order = np.argsort([len(row.ids) for row in rows], kind="stable")
        chunks = _chunks([rows[i] for i in order], _PREDICTION_TOKENS[self.backbone.device.type])
        vectors = self.prompt.template_vectors()
        with self.autocast():  # around all batches, so that no weight is cast twice
            answers = [answer(*self.read(chunk, vectors)[:2]) for chunk in chunks]
        return torch.cat(answers)[torch.from_numpy(np.argsort(order))]

    def vocabulary_logits(self, readout: Readout) -> Tensor:
        with self.autocast():
            return self.backbone.vocabulary_logits(readout).float()

    def lean_on(self, rows: Rows) -> None:
        """Fit `leanings`, and even out the label words, of which the model likes some more to begin with."""
        assert self.leanings is not None
        both = self.over_rows(
            self.encode(rows.texts),
            lambda first, mask: torch.hstack([self.logits(first, mask), mask.features]),
        )
        logits, features = both.split([*self.leanings.shape], dim=1)
        members = torch.from_numpy(membership(rows.labels, len(self.offsets))).to(both)
        self.leanings, bias = nearest_mean_head(features, members, self.config.class_means)
        balanced = (members / members.sum(0).clamp(min=1)).sum(1)
        self.offsets += bias - balanced @ logits / balanced.sum()

    def centre_on(self, texts: tuple[Text, ...]) -> None:
        """Shift each logit so that over these texts it averages the log-odds of one label among them all.

        A softmax ignores the level of a word's logit, but a sigmoid would start with every label switched on.
        """
        shift = -np.log(len(self.offsets) - 1) - self.predict(texts).mean(0)
        self.offsets += torch.from_numpy(shift).to(self.offsets)

    def autocast(self) -> Any:
        """Graphs cannot be captured with the cache of cast weights on, so training does without."""
        cache = not torch.is_grad_enabled()
        return torch.autocast(
            self.backbone.device.type, DTYPES[self.precision], self.precision != "fp32", cache
        )


def _chunks(rows_by_length: list[TokenRow], tokens: int) -> Iterator[list[TokenRow]]:
    chunk: list[TokenRow] = []
    for row in rows_by_length:
        if chunk and (len(chunk) + 1) * len(row.ids) > tokens:
            yield chunk
            chunk = []
        chunk.append(row)
    yield chunk

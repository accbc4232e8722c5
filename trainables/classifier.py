"""A method: one prompt, an optional contrastive term and an optional fluency loss, on a backbone."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainables.backbone import Backbone
from trainables.batch import pack
from trainables.config import TrialConfig
from trainables.contrastive import CONTRASTIVE_TERMS
from trainables.fluency import fluency_rows
from trainables.prompts import PROMPTS
from trainables.tokens import Layout, TokenRow

# Enough for efficient matrix products, and few enough that rows of one batch are of like length.
_PREDICTION_TOKENS = {"cpu": 2048, "cuda": 16384}


def layout_for(backbone: Backbone, config: TrialConfig) -> Layout:
    max_length = min(config.max_length, backbone.max_length)
    return _layout(backbone.tokenizer, config.template, config.label_words, max_length)


# A warm worker meets the same few templates and rows in trial after trial.
_layout = lru_cache(maxsize=32)(Layout)
_encode = lru_cache(maxsize=32)(Layout.encode)


class Classifier(nn.Module):
    def __init__(self, backbone: Backbone, config: TrialConfig, precision: str) -> None:
        super().__init__()
        self.backbone = backbone
        self.config = config
        self.precision = precision
        self.layout = layout_for(backbone, config)
        self.model = backbone.model.eval()
        self.prompt = PROMPTS[config.prompt](backbone, self.layout, config)
        term = CONTRASTIVE_TERMS.get(config.contrastive)
        self.contrastive = term(config) if term else None
        self.to(backbone.device)

    def encode(self, texts: tuple[str, ...]) -> list[TokenRow]:
        return _encode(self.layout, texts)

    def losses(
        self, rows: Sequence[TokenRow], labels: Sequence[int], rng: np.random.Generator
    ) -> dict[str, Tensor]:
        """Each term of the loss and their weighted `total`, from one pass through the model."""
        config, device, count = self.config, self.backbone.device, len(rows)
        copies: list[TokenRow] = []
        if config.fluency_weight:
            copies, hidden_at, hidden_ids = fluency_rows(
                rows, labels, self.layout, config.fluency_mask_rate, rng
            )

        batch = pack([*rows, *copies], device)
        read_at = [batch.starts[:count], batch.masks[:count]]
        if copies:
            read_at.append(batch.starts[count] + torch.from_numpy(hidden_at).to(device))
        vectors = self._vectors(with_labels=bool(copies))
        with self._autocast():
            readout = self.backbone.read(batch, torch.cat(read_at), vectors)
        first, mask, hidden = readout[:count], readout[count : 2 * count], readout[2 * count :]

        targets = torch.tensor(labels, device=device)
        terms = {"class": F.cross_entropy(self.prompt.logits(first, mask), targets)}
        total = terms["class"]
        if copies:
            with self._autocast():
                logits = hidden.vocabulary_logits()
            terms["fluency"] = F.cross_entropy(logits.float(), torch.from_numpy(hidden_ids).to(device))
            total = total + config.fluency_weight * terms["fluency"]
        if self.contrastive:
            representations = F.normalize(first.states.float() + mask.states.float())
            terms["contrastive"] = self.contrastive(representations, targets)
            total = total + config.contrastive_weight * terms["contrastive"]
        return {**terms, "total": total}

    @torch.no_grad()
    def predict(self, texts: tuple[str, ...]) -> np.ndarray:
        """Class logits, [texts, classes]."""
        self.eval()
        rows, device = self.encode(texts), self.backbone.device
        order = np.argsort([len(row.ids) for row in rows], kind="stable")
        vectors = self._vectors(with_labels=False)
        logits = []
        with self._autocast():  # around all batches, so that each weight is cast once
            for chunk in _chunks([rows[i] for i in order], _PREDICTION_TOKENS[device.type]):
                batch = pack(chunk, device)
                readout = self.backbone.read(batch, torch.cat([batch.starts, batch.masks]), vectors)
                with torch.autocast(device.type, enabled=False):
                    logits.append(self.prompt.logits(readout[: len(chunk)], readout[len(chunk) :]))
        return torch.cat(logits).cpu().numpy()[np.argsort(order)]

    def _vectors(self, with_labels: bool) -> Tensor | None:
        """What the rows' soft slots index: the template's vectors, then the labels'."""
        template = self.prompt.template_vectors()
        if not with_labels:
            return template
        if template is None:
            template = self.backbone.embeddings(self.prompt.soft_ids)
        return torch.cat([template, self.prompt.label_inputs()])

    def _autocast(self) -> Any:
        # Class logits and losses stay outside: bf16 would round away the dev losses that break ties.
        return torch.autocast(self.backbone.device.type, torch.bfloat16, enabled=self.precision == "bf16")


def _chunks(rows_by_length: list[TokenRow], tokens: int) -> Iterator[list[TokenRow]]:
    chunk: list[TokenRow] = []
    for row in rows_by_length:
        if chunk and (len(chunk) + 1) * len(row.ids) > tokens:
            yield chunk
            chunk = []
        chunk.append(row)
    yield chunk

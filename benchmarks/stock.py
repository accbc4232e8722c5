"""The same methods as a careful user would write them on stock transformers.

Batches are padded to their longest row, precision is the same, AdamW is fused, and the model's own forward
gives the logits. Rows, prompt parameters and the contrastive term are promptsweep's, so the work is equal.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from trainables.fluency import fluency_rows
from trainables.objective import Objective
from trainables.tokens import NO_SLOT, TokenRow

_PREDICTION_BATCH = 32


class StockMethod:
    def __init__(self, model: Any, like: Objective) -> None:
        classifier = like.classifier
        self.model, self.like, self.config, self.layout = model, like, like.config, classifier.layout
        self.prompt = copy.deepcopy(classifier.prompt, {id(classifier.backbone): classifier.backbone})
        self.words = [ids[0] for ids in self.layout.label_ids]
        self.parameters = [*model.parameters(), *self.prompt.parameters()]
        self.optimizer = torch.optim.AdamW(self.parameters, lr=self.config.lr, fused=True)

    def loss(self, batch: np.ndarray, rng: np.random.Generator) -> Tensor:
        like, config = self.like, self.config
        rows, labels = [like.rows[i] for i in batch], like.labels[batch]
        output, masks = self._forward(rows), (range(len(rows)), [row.mask_at for row in rows])
        logits = output.logits[masks][:, self.words].float()
        loss = F.cross_entropy(logits, torch.from_numpy(labels).to(logits))
        if config.fluency_weight:
            copies, *_ = fluency_rows(rows, labels, self.layout, config.fluency_mask_rate, rng)
            hidden = self._padded([row.ids for row in copies], 0) == self.layout.mask_id
            targets = self._padded([row.ids for row in rows], 0)[hidden]
            loss = loss + config.fluency_weight * F.cross_entropy(
                self._forward(copies).logits[hidden].float(), targets
            )
        if like.contrastive:
            states = output.hidden_states[-1].float()
            loss = loss + config.contrastive_weight * like.contrastive(
                (states[:, 0] + states[masks]) / 2, batch, rng
            )
        return loss

    def update(self, batch: np.ndarray, rng: np.random.Generator) -> None:
        self.model.train()
        self.loss(batch, rng).backward()
        torch.nn.utils.clip_grad_norm_(self.parameters, self.config.max_grad_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()

    @torch.no_grad()
    def predict(self) -> Tensor:
        self.model.eval()
        logits = []
        for start in range(0, len(self.like.rows), _PREDICTION_BATCH):
            rows = self.like.rows[start : start + _PREDICTION_BATCH]
            at_mask = self._forward(rows).logits[range(len(rows)), [row.mask_at for row in rows]]
            logits.append(at_mask[:, self.words])
        return torch.cat(logits)

    def _forward(self, rows: Sequence[TokenRow]) -> Any:
        padding, vectors = self.model.config.pad_token_id, self.prompt.template_vectors()
        ids = self._padded([row.ids for row in rows], padding)
        embedded = self.model.get_input_embeddings()(ids)
        slots = self._padded([row.slots for row in rows], NO_SLOT)
        soft = (slots != NO_SLOT) & (slots < len(vectors))  # label words stay vocabulary entries
        embedded = embedded.index_put((soft,), vectors[slots[soft]])
        with self.like.classifier.autocast():
            return self.model(
                inputs_embeds=embedded, attention_mask=ids != padding, output_hidden_states=True
            )

    def _padded(self, arrays: list[np.ndarray], padding: int) -> Tensor:
        return pad_sequence([torch.from_numpy(array) for array in arrays], True, padding).to(
            self.model.device
        )

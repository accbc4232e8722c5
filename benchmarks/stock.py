"""The same methods as a careful user would write them on stock transformers.

A batch is padded to its longest row, and the model's own forward gives the logits. Tokenising, the prompt
encoder and the contrastive term are promptsweep's, so that the rows and losses are equal.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from trainables.config import TrialConfig
from trainables.contrastive import CONTRASTIVE_TERMS
from trainables.device import DTYPES
from trainables.fluency import fluency_rows
from trainables.prompts import PROMPTS
from trainables.prompts.encoder import PromptEncoder
from trainables.rows import Rows, membership
from trainables.tokens import NO_SLOT, Layout, TokenRow

PREDICTION_BATCH = 32


class StockMethod(nn.Module):
    """A discrete, DART or hybrid prompt. DART's label words stay vocabulary entries, as in its own code."""

    def __init__(
        self, model: Any, tokenizer: Any, config: TrialConfig, train: Rows, precision: str, pad_to: int = 0
    ) -> None:
        super().__init__()
        self.model, self.settings, self._dtype, self._pad_to = model, config, DTYPES[precision], pad_to
        prompt, table = PROMPTS[config.prompt], model.get_input_embeddings().weight.detach()
        self.layout = Layout(
            tokenizer,
            prompt.arrange(config.template),
            config.label_words,
            config.max_length,
            soft_words=prompt.soft_words,
            virtual_tokens=config.virtual_tokens * prompt.virtual_tokens,
        )
        self.rows, self.labels = (
            self.layout.encode(train.texts),
            membership(train.labels, len(config.label_words)),
        )
        self.words = [ids[0] for ids in self.layout.label_ids]
        vectors, width = table[self.layout.soft_ids], table.shape[1]
        self.encoder = PromptEncoder(vectors, width // 2, layers=1) if prompt.virtual_tokens else None
        self.vectors = nn.Parameter(vectors) if prompt.soft_words else vectors
        term = CONTRASTIVE_TERMS.get(config.contrastive)
        self.contrastive = term(config, self.labels, width) if term else None
        self.rng = np.random.default_rng(0)
        self.to(model.device)

    def forward(self, batch: np.ndarray | None = None, rows: Sequence[TokenRow] = ()) -> dict[str, Tensor]:
        """The `loss` of the training rows `batch`, or the class `logits` of other `rows`."""
        config, rows = self.settings, rows if batch is None else [self.rows[i] for i in batch]
        output, masks = self._run(rows), (range(len(rows)), [row.mask_at for row in rows])
        logits = output.logits[masks][:, self.words].float()
        if batch is None:
            return {"logits": logits}
        labels = self.labels[batch]
        loss = F.cross_entropy(logits, torch.from_numpy(labels).to(logits))
        if config.fluency_weight:
            copies, *_ = fluency_rows(rows, labels, self.layout, config.fluency_mask_rate, self.rng)
            hidden = self._padded([row.ids for row in copies], 0) == self.layout.mask_id
            targets = self._padded([row.ids for row in rows], 0)[hidden]
            loss = loss + config.fluency_weight * F.cross_entropy(
                self._run(copies).logits[hidden].float(), targets
            )
        if self.contrastive:
            states = output.hidden_states[-1].float()
            pooled = (states[:, 0] + states[masks]) / 2
            loss = loss + config.contrastive_weight * self.contrastive(pooled, batch, self.rng)
        return {"loss": loss}

    def adamw(self, fused: bool = True) -> torch.optim.AdamW:
        config, table = self.settings, self.model.get_input_embeddings().weight
        pretrained = set(self.model.parameters())
        groups: dict[tuple[float, float], list[nn.Parameter]] = {}
        for weight in self.parameters():
            fast = weight not in pretrained or (weight is table and config.prompt == "dart")
            decay = config.weight_decay * (weight in pretrained and weight.ndim > 1)
            groups.setdefault((config.lr if fast else config.backbone_lr or config.lr, decay), []).append(
                weight
            )
        return torch.optim.AdamW(
            [{"params": group, "lr": lr, "weight_decay": decay} for (lr, decay), group in groups.items()],
            fused=fused,
        )

    def update(self, batch: np.ndarray, optimizer: torch.optim.AdamW) -> None:
        """What Trainer does for a batch, less its bookkeeping."""
        self.train()(batch)["loss"].backward()
        nn.utils.clip_grad_norm_(self.parameters(), self.settings.max_grad_norm)
        optimizer.step()
        optimizer.zero_grad()

    @torch.no_grad()
    def predict(self, rows: list[TokenRow]) -> Tensor:
        starts = range(0, len(rows), PREDICTION_BATCH)
        return torch.cat([self.eval()(rows=rows[i : i + PREDICTION_BATCH])["logits"] for i in starts])

    def _run(self, rows: Sequence[TokenRow]) -> Any:
        padding, vectors = self.model.config.pad_token_id, self.encoder() if self.encoder else self.vectors
        ids = self._padded([row.ids for row in rows], padding)
        embedded = self.model.get_input_embeddings()(ids)
        if len(vectors):
            slots = self._padded([row.slots for row in rows], NO_SLOT)
            soft = (slots != NO_SLOT) & (slots < len(vectors))
            embedded = embedded.index_put((soft,), vectors[slots[soft]])
        with torch.autocast(ids.device.type, self._dtype, enabled=self._dtype != torch.float32):
            return self.model(
                inputs_embeds=embedded,
                attention_mask=ids != padding,
                output_hidden_states=self.contrastive is not None,
            )

    def _padded(self, arrays: list[np.ndarray], padding: int) -> Tensor:
        grid = pad_sequence([torch.from_numpy(array) for array in arrays], True, padding)
        return F.pad(grid, (0, max(self._pad_to - grid.shape[1], 0)), value=padding).to(self.model.device)

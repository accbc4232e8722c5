"""What a method minimises: the class loss, the fluency loss and a contrastive term, from one pass."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainables.class_loss import class_loss
from trainables.classifier import Classifier
from trainables.contrastive import CONTRASTIVE_TERMS
from trainables.device import send
from trainables.fluency import fluency_rows
from trainables.rows import Rows, is_multilabel, membership
from trainables.sampling import sample_of
from trainables.tokens import TokenRow


class Objective(nn.Module):
    def __init__(self, classifier: Classifier, train: Rows) -> None:
        super().__init__()
        self.classifier = classifier
        self.config = config = classifier.config
        self.rows = classifier.encode(train.texts)
        self.labels = membership(train.labels, len(config.label_words))
        self.multilabel = is_multilabel(train.labels)
        if config.class_means:
            classifier.lean_on(sample_of(train, len(config.label_words)))
        if self.multilabel:
            classifier.centre_on(train.texts)
        term = CONTRASTIVE_TERMS.get(config.contrastive)
        self.contrastive = term(config, self.labels, classifier.backbone.hidden_size) if term else None
        self.to(classifier.backbone.device)

    def token_ids(self) -> Tensor:
        """Every token of the training rows and the label words, in ascending order."""
        ids = np.concatenate([*(row.ids for row in self.rows), *self.classifier.layout.label_ids])
        return send(np.unique(ids), self.classifier.backbone.device)

    def forward(self, indices: Sequence[int] | np.ndarray, rng: np.random.Generator) -> dict[str, Tensor]:
        """Each term's loss on these training rows, and their weighted `total`."""
        classifier, config, batch = self.classifier, self.config, np.asarray(indices)
        device, count = classifier.backbone.device, len(batch)
        vectors, labels = classifier.prompt.template_vectors(), self.labels[batch]
        copies: list[TokenRow] = []
        hidden_at = None
        if config.fluency_weight:
            own_rows = [self.rows[i] for i in batch]
            copies, at, hidden_ids = fluency_rows(
                own_rows, labels, classifier.layout, config.fluency_mask_rate, rng
            )
        if copies:
            vectors = torch.cat([vectors, classifier.prompt.label_inputs()])
            hidden_at = send(at, device)
        if self.contrastive:
            batch = np.array([*batch, *self.contrastive.extra_rows(batch, rng)])

        first, mask, hidden = classifier.read([self.rows[i] for i in batch], vectors, copies, hidden_at)
        logits = classifier.logits(first[:count], mask[:count])
        terms = {"class": class_loss(logits, send(labels, device, logits.dtype), self.multilabel)}
        total = config.effective_class_weight * terms["class"]
        if copies:
            guesses = classifier.vocabulary_logits(hidden)
            terms["fluency"] = F.cross_entropy(guesses, send(hidden_ids, device))
            total = total + config.fluency_weight * terms["fluency"]
        if self.contrastive:
            terms["contrastive"] = self.contrastive(
                (first.states.float() + mask.states.float()) / 2, batch, rng
            )
            terms["contrastive_nonzero"] = (terms["contrastive"] != 0).float()
            total = total + config.contrastive_weight * terms["contrastive"]
        return {**terms, "total": total}

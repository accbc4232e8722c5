"""What a method minimises: the class loss, the fluency loss and a contrastive term, from one pass."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainables.class_loss import class_loss
from trainables.classifier import Classifier
from trainables.contrastive import CONTRASTIVE_TERMS
from trainables.demonstrations import Demonstrations, followed_by
from trainables.device import send
from trainables.fluency import fluency_rows
from trainables.rows import Rows, is_multilabel, membership
from trainables.sampling import sample_of
from trainables.tokens import TokenRow


class Objective(nn.Module):
    def __init__(self, classifier: Classifier, train: Rows, targets: np.ndarray | None = None) -> None:
        """`targets` are probabilities for the class loss to aim at, in place of the labels."""
        super().__init__()
        self.classifier = classifier
        self.config = config = classifier.config
        self.rows = classifier.encode(train.texts)
        self.labels = membership(train.labels, len(config.label_words))
        self.multilabel = is_multilabel(train.labels)
        self.targets = self.labels if targets is None else targets
        self.demonstrations = None
        if (shown := classifier.demonstrations) is not None:
            self.demonstrations = Demonstrations(classifier.layout, self.rows, self.labels)
            tokens = self.demonstrations.draw(np.random.default_rng(torch.initial_seed()))[: len(shown)]
            shown[: len(tokens)] = torch.from_numpy(tokens)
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

        rows = [self.rows[i] for i in batch]
        if self.demonstrations:
            draws = (self.demonstrations.draw(rng, for_row=i) for i in batch)
            rows = [
                followed_by(*each, classifier.backbone.max_length) for each in zip(rows, draws, strict=True)
            ]
        first, mask, hidden = classifier.read(rows, vectors, copies, hidden_at)
        logits = classifier.logits(first[:count], mask[:count])
        terms = {
            "class": class_loss(
                logits, send(self.targets[batch[:count]], device, logits.dtype), self.multilabel
            )
        }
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

"""The papers' parameter groups, schedule and clipping, and loss scaling for fp16."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from trainables.adamw import Group, OutputGroup, RoundedGroup, Update, add_gradient
from trainables.objective import Objective


class Optimizer:
    def __init__(self, objective: Objective, total_steps: int) -> None:
        classifier = objective.classifier
        backbone, self._config = classifier.backbone, classifier.config
        self._total_steps = total_steps
        self._steps_taken = 0
        self._number = torch.zeros((), device=backbone.device)
        self._scaler = _LossScaler(backbone.device) if classifier.precision == "fp16" else None
        self._table = table = backbone.embeddings.weight
        self._rows: _RowsInUse | None = None
        self._groups: list[Group] = []

        config, pretrained = self._config, set(classifier.model.parameters())

        def rate_and_decay(weight: Tensor) -> tuple[float, float]:
            fast = weight not in pretrained or (weight is table and classifier.prompt.trains_embeddings)
            decays = weight in pretrained and weight.ndim > 1  # biases and norms are vectors
            return config.lr if fast else config.backbone_lr or config.lr, config.weight_decay * decays

        left = dict.fromkeys(weight for weight in objective.parameters() if weight.requires_grad)
        for kind, matrices in (
            (RoundedGroup, backbone.rounded_layers),
            (OutputGroup, backbone.rounded_output),
        ):
            if matrices and not config.freeze_backbone:
                self._groups.append(
                    kind(matrices, *rate_and_decay(matrices.weights[0]), config.accumulation > 1)
                )
                for weight in matrices.weights:
                    del left[weight]
        if table in left and backbone.packed and not config.fluency_weight:
            self._rows = _RowsInUse(table, objective.token_ids(), *rate_and_decay(table))
            self._groups.append(self._rows)
            del left[table]
        alike: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
        for weight in left:
            alike[rate_and_decay(weight)].append(weight)
        self._groups += [Group(weights, *settings) for settings, weights in alike.items()]

    def backward(self, loss: Tensor) -> None:
        """Add one batch's gradients."""
        loss = loss / self._config.accumulation
        (loss * self._scaler.scale if self._scaler else loss).backward()
        for group in self._groups:
            group.collect()

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients and drop them."""
        config, table = self._config, self._table
        if table.grad is not None and table.grad.is_sparse:  # the vocabulary product gave it none
            table.grad = add_gradient(torch.zeros_like(table), table.grad)
        norm = torch.linalg.vector_norm(torch.stack([group.norm() for group in self._groups]))
        # The kernel divides by this as it goes, which saves clipping a pass over every gradient.
        divisor = self._scaler.scale if self._scaler else torch.ones_like(norm)
        if config.max_grad_norm:
            divisor = torch.maximum(divisor, norm / config.max_grad_norm)
        skip = self._scaler.adjust(norm) if self._scaler else None
        self._number += 1 if skip is None else 1 - skip
        decline = 1 - self._steps_taken / self._total_steps if config.schedule == "linear" else 1
        for group in self._groups:
            group.apply(Update(self._number, decline, divisor, skip))
        self._steps_taken += 1

    def settle(self) -> None:
        """Bring every weight up to date. Needed before the model sees texts other than the training rows."""
        if self._rows:
            self._rows.decay_the_rest()


class _LossScaler:
    """Keeps fp16 gradients from underflowing. torch's GradScaler would not see those outside `grad`."""

    def __init__(self, device: torch.device) -> None:
        # Lower than torch's 65,536 and quicker to grow: a short run cannot spare updates to find the scale.
        self.scale = torch.full((), 1024.0, device=device)
        self._calm_steps = torch.zeros((), device=device)

    def adjust(self, norm: Tensor) -> Tensor:
        """Halve the scale on an overflow, and double it after 50 updates without. Returns 1 on overflow."""
        overflow = ~norm.isfinite()
        self._calm_steps = (self._calm_steps % 50 + 1).masked_fill(overflow, 0)
        self.scale = self.scale * torch.where(overflow, 0.5, 1.0 + (self._calm_steps == 50))
        return overflow.float()


class _RowsInUse(Group):
    """The word embeddings that training can reach, standing in for the whole table.

    The others never get a gradient, so all that AdamW would do to them is decay, and that can wait. The table
    is a third of roberta-base and two thirds of xlm-roberta-base.
    """

    def __init__(self, table: nn.Parameter, ids: Tensor, rate: float, decay: float) -> None:
        self._table, self._ids = table, ids  # sorted
        self._values = table.detach()[ids]
        self._shrinkage = 1.0
        super().__init__([self._values], rate, decay)

    def collect(self) -> None:
        sparse, self._table.grad = self._table.grad, None
        assert sparse is not None
        if self._values.grad is None:
            self._values.grad = torch.zeros_like(self._values)
        self._values.grad.index_add_(0, torch.searchsorted(self._ids, sparse._indices()[0]), sparse._values())

    def apply(self, update: Update) -> None:
        super().apply(update)
        self._table.index_copy_(0, self._ids, self._values)
        self._shrinkage *= 1 - self.rate * update.decline * self.decay

    @torch.no_grad()
    def decay_the_rest(self) -> None:
        if self._shrinkage != 1:
            self._table.mul_(self._shrinkage).index_copy_(0, self._ids, self._values)
        self._shrinkage = 1.0

"""Fused AdamW with the papers' parameter groups, schedule and clipping."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from trainables.objective import Objective


class Optimizer:
    def __init__(self, objective: Objective, total_steps: int) -> None:
        classifier = objective.classifier
        self._config = config = classifier.config
        self._total_steps = total_steps
        self._steps_taken = 0
        self._table = table = classifier.backbone.embeddings.weight
        self._rows: _RowsInUse | None = None
        if table.requires_grad and classifier.backbone.packed and not config.fluency_weight:
            self._rows = _RowsInUse(table, objective.token_ids())

        pretrained = set(classifier.model.parameters())
        groups: dict[tuple[float, float], list[nn.Parameter]] = defaultdict(list)
        for parameter in (parameter for parameter in objective.parameters() if parameter.requires_grad):
            fast = parameter not in pretrained or (parameter is table and classifier.prompt.trains_embeddings)
            rate = config.lr if fast else config.backbone_lr or config.lr
            decays = parameter in pretrained and parameter.ndim > 1  # biases and norms are vectors
            if parameter is table:
                self._table_rate = rate
                parameter = self._rows.values if self._rows else parameter
            groups[rate, config.weight_decay if decays else 0.0].append(parameter)
        self._parameters = [parameter for group in groups.values() for parameter in group]
        self._adamw = torch.optim.AdamW(
            [
                {"params": group, "peak": rate, "weight_decay": decay}
                for (rate, decay), group in groups.items()
            ],
            fused=True,
        )

    def step(self) -> None:
        """Apply the gradients and drop them."""
        left = 1 - self._steps_taken / self._total_steps if self._config.schedule == "linear" else 1
        for group in self._adamw.param_groups:
            group["lr"] = group["peak"] * left
        if self._rows:
            self._rows.take_gradient()
        elif self._table.grad is not None:  # sparse if no text of the batch had a token to hide
            self._table.grad = self._table.grad.to_dense()
        if self._config.max_grad_norm:
            norm = nn.utils.get_total_norm([p.grad for p in self._parameters if p.grad is not None])
            # The fused kernel divides by this as it goes, which saves clipping a pass over every gradient.
            self._adamw.grad_scale = (norm / self._config.max_grad_norm).clamp(min=1)  # type: ignore[attr-defined]
        self._adamw.step()
        self._adamw.zero_grad()
        if self._rows:
            self._rows.put_back(decay=self._table_rate * left * self._config.weight_decay)
        self._steps_taken += 1

    def settle(self) -> None:
        """Bring every weight up to date. Needed before the model sees texts other than the training rows."""
        if self._rows:
            self._rows.decay_the_rest()


class _RowsInUse:
    """The word embeddings that training can reach, standing in for the whole table.

    The others never get a gradient, so all that AdamW would do to them is decay, and that can wait. The table
    is a third of roberta-base and two thirds of xlm-roberta-base.
    """

    def __init__(self, table: nn.Parameter, ids: Tensor) -> None:
        self._table, self._ids = table, ids  # sorted
        self.values = nn.Parameter(table.detach()[ids])
        self._shrinkage = 1.0

    def take_gradient(self) -> None:
        sparse, self._table.grad = self._table.grad, None
        assert sparse is not None
        # Not coalesced first, which would make a GPU wait.
        places = torch.searchsorted(self._ids, sparse._indices()[0])
        self.values.grad = torch.zeros_like(self.values).index_add_(0, places, sparse._values())

    @torch.no_grad()
    def put_back(self, decay: float) -> None:
        self._table[self._ids] = self.values
        self._shrinkage *= 1 - decay

    @torch.no_grad()
    def decay_the_rest(self) -> None:
        if self._shrinkage != 1:
            self._table.mul_(self._shrinkage)[self._ids] = self.values
        self._shrinkage = 1.0

"""Fused AdamW with the papers' parameter groups, schedule and clipping."""

from collections import defaultdict

import torch
from torch import nn

from trainables.objective import Objective


class Optimizer:
    def __init__(self, objective: Objective, total_steps: int) -> None:
        classifier = objective.classifier
        self._config = config = classifier.config
        self._total_steps = total_steps
        self._steps_taken = 0
        self._parameters = [parameter for parameter in objective.parameters() if parameter.requires_grad]

        pretrained = set(classifier.model.parameters())
        fast = classifier.backbone.embeddings.weight if classifier.prompt.trains_embeddings else None
        groups: dict[tuple[float, float], list[nn.Parameter]] = defaultdict(list)
        for parameter in self._parameters:
            slow = parameter in pretrained and parameter is not fast
            rate = (config.backbone_lr or config.lr) if slow else config.lr
            decays = parameter in pretrained and parameter.ndim > 1  # biases and norms are vectors
            groups[rate, config.weight_decay if decays else 0.0].append(parameter)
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
        if self._config.max_grad_norm:
            norm = nn.utils.get_total_norm([p.grad for p in self._parameters if p.grad is not None])
            # The fused kernel divides by this as it goes, which saves clipping a pass over every gradient.
            self._adamw.grad_scale = (norm / self._config.max_grad_norm).clamp(min=1)  # type: ignore[attr-defined]
        self._adamw.step()
        self._adamw.zero_grad()
        self._steps_taken += 1

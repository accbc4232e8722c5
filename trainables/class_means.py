"""A head start for a classifier: lean each class's logit towards the mean of its training rows."""

import torch
from torch import Tensor


def nearest_mean_head(features: Tensor, members: Tensor, strength: float) -> tuple[Tensor, Tensor]:
    """The weight [classes, width] and bias of diagonal LDA.

    `features` is [rows, width] and `members` [rows, classes]. The logits at a class's mean have the standard
    deviation `strength`: at LDA's own scale the rows would be fitted, and training would have nothing to do.
    """
    sizes = members.sum(0)
    means = members.T @ features / sizes.clamp(min=1)[:, None]
    centre = means[sizes > 0].mean(0)
    leads = torch.where(sizes[:, None] > 0, means - centre, 0)
    own_means = members @ means / members.sum(1, keepdim=True).clamp(min=1)
    within = (features - own_means).square().mean(0)
    # A few rows say little about each variance, so it is pulled halfway to their mean.
    weight = leads / (within + within.mean() + 1e-6)
    bias = -(weight * leads).sum(1) / 2
    scale = strength / (leads @ weight.T + bias).std(1).mean().clamp(min=1e-6)
    return scale * weight, scale * (bias - weight @ centre)

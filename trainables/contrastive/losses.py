"""Each anchor's contrastive loss within its group, for G groups of S members at once.

Both functions take unit `vectors` [G, S, width], the members' `labels` [G, S, classes] as 0 or 1, and
`others` [G, S, S], which is false where the two are the same row or either is padding. They return [G, S].
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def against_members(vectors: Tensor, labels: Tensor, others: Tensor, temperature: float) -> Tensor:
    """Partners are weighted by the Jaccard overlap of their labels, which is 1 or 0 with one label a row."""
    shared, sizes = labels @ labels.mT, labels.sum(2, keepdim=True)
    overlap = shared / (sizes + sizes.mT - shared).clamp(min=1)
    return _cross_entropy(vectors @ vectors.mT / temperature, others, overlap)


def against_prototypes(vectors: Tensor, labels: Tensor, others: Tensor, temperature: float) -> Tensor:
    """A prototype is the direction of a class's mean, without the anchor, which would be its own target."""
    copies = (~others & labels.any(2)[:, None]).sum(2, keepdim=True) * labels  # of the anchor, in each class
    sums = (labels.mT @ vectors)[:, None] - copies[..., None] * vectors[:, :, None]  # [G, S, classes, width]
    present = labels.sum(1, keepdim=True) > copies
    similarity = (F.normalize(sums, dim=3) * vectors[:, :, None]).sum(3)
    return _cross_entropy(similarity / temperature, present, labels)


def _cross_entropy(logits: Tensor, allowed: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean of -log softmax over what is allowed, or 0 where no weight is left."""
    weights = weights * allowed
    # Finite, because a lone row would make NaN of -inf.
    log_shares = logits.masked_fill(~allowed, torch.finfo(logits.dtype).min).log_softmax(2)
    return -(log_shares.where(allowed, 0) * weights).sum(2) / weights.sum(2).clamp(min=1e-9)

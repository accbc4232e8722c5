"""The contrastive losses, transcribed from their formulas one term at a time."""

import torch


def as_set(label):
    return set(label) if isinstance(label, tuple) else {label}


def scl(vectors, labels, temperature, rows=None):
    """Mean over anchors, partners weighted by Jaccard. Members with equal `rows` are one row drawn twice."""
    rows = rows or range(len(labels))
    total = 0.0
    for i, label in enumerate(map(as_set, labels)):
        others = [k for k in range(len(labels)) if rows[k] != rows[i]]
        weights = {j: len(label & as_set(labels[j])) / len(label | as_set(labels[j])) for j in others}
        denominator = sum(torch.exp(vectors[i] @ vectors[k] / temperature) for k in others)
        for j in (j for j in others if weights[j]):
            share = torch.exp(vectors[i] @ vectors[j] / temperature) / denominator
            total = total - weights[j] * torch.log(share) / sum(weights.values())
    return total / len(labels)


def prototype_loss(vectors, labels, temperature, rows=None):
    rows = rows or range(len(labels))
    total = 0.0
    for i, label in enumerate(map(as_set, labels)):
        closeness = {}
        for c in set().union(*map(as_set, labels)):
            members = [
                vectors[j] for j in range(len(labels)) if rows[j] != rows[i] and c in as_set(labels[j])
            ]
            if members:
                mean = sum(members) / len(members)
                closeness[c] = torch.exp(vectors[i] @ mean / mean.norm() / temperature)
        own = label & closeness.keys()
        total = total - sum(torch.log(closeness[c] / sum(closeness.values())) / len(own) for c in own)
    return total / len(labels)

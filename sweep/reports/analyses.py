"""The papers' looks inside a model: how far apart the classes lie, and what its virtual tokens resemble."""

import warnings
from importlib.util import find_spec

import numpy as np
import torch
import torch.nn.functional as F

from sweep.checkpoint import fetch_checkpoint
from sweep.reports.blocks import Block, Picture, Table
from sweep.reports.figures import scatters
from sweep.reports.outcome import Outcome
from trainables.backbone import Backbone
from trainables.classifier import Classifier
from trainables.errors import InputError
from trainables.model import Model
from trainables.rows import Text, rarest_labels

_MOST_ROWS, _NEAREST = 1000, 5


def require_umap() -> None:
    if not find_spec("umap"):
        raise InputError("The picture of the classes needs UMAP: pip install umap-learn")


def all_blocks(outcome: Outcome) -> list[Block]:
    require_umap()
    if not outcome.summary.export:  # a model/ may be left from an earlier result
        raise InputError(f"{outcome.path} exported no model to look into. Repeat it without --no-model.")
    model = Model.load(outcome.path)
    return [*class_blocks(outcome, model), *word_blocks(model)]


def separability(states: np.ndarray, classes: np.ndarray) -> float:
    """R_D: the mean squared distance between two rows of a class, over that between rows of two classes."""
    groups = [states[classes == label].astype(float) for label in np.unique(classes)]
    means, scatter = np.array([group.mean(0) for group in groups]), np.array([g.var(0).sum() for g in groups])
    within = np.mean([2 * group.var(0, ddof=1).sum() for group in groups if len(group) > 1])
    between = ((means[:, None] - means) ** 2).sum(2) + scatter[:, None] + scatter
    return float(within / between[np.triu_indices(len(groups), 1)].mean())


def class_blocks(outcome: Outcome, model: Model) -> list[Block]:
    """At the mask, or without one at the first token."""
    from umap import UMAP

    if not outcome.tested:
        raise InputError(f"{outcome.path} has no test rows to look at.")
    folds = outcome.summary.protocol == "folds"
    runs = list(outcome.tested.values()) if folds else [outcome.tested[model.card.seed]]
    all_texts, truth = (
        [text for run in runs for text in run.texts],
        np.concatenate([run.truth for run in runs]),
    )
    rows = np.random.default_rng(0).permutation(len(truth))[:_MOST_ROWS]
    texts: tuple[Text, ...] = tuple(t[0] if len(t := all_texts[row]) == 1 else (t[0], t[1]) for row in rows)
    classes, trained = rarest_labels(truth)[rows], model.classifiers[0]
    if len(set(classes)) < 2 or len(set(classes)) == len(classes) or len(classes) < 5:
        raise InputError(f"{outcome.path} has too few test rows of each class to look at.")

    folder = fetch_checkpoint(model.card.pretrained, model.card.revision).folder
    untrained = {"prompt": "none" if trained.config.prompt == "none" else "discrete", "demonstrations": False}
    config = trained.config.model_copy(update=untrained)
    before = Classifier(Backbone.load(str(folder), trained.backbone.device), config, model.precision)
    states = {
        name: reader.over_rows(reader.encode(texts), lambda _, mask: mask.states.float()).cpu().numpy()
        for name, reader in {"before training": before, "after training": trained}.items()
    }
    with warnings.catch_warnings(action="ignore"):
        umap = UMAP(n_neighbors=min(15, len(rows) - 1), random_state=0, init="pca")
        points = {name: umap.fit_transform(each) for name, each in states.items()}
    where = f"{len(rows)} {'rows, which the model has trained on' if folds else 'test rows'}"
    ratios = [[name, f"{separability(each, classes):.2f}"] for name, each in states.items()]
    return [
        Table(
            "Separability",
            ["model", "R_D"],
            ratios,
            f"Distance within classes over that between them, on {where}.",
        ),
        Picture(
            "The classes in two dimensions", scatters(points, classes, outcome.labels), f"UMAP of {where}."
        ),
    ]


@torch.no_grad()
def word_blocks(model: Model) -> list[Table]:
    """Nothing for a prompt without vectors of its own."""
    classifier = model.classifiers[0].eval()
    tokenizer, vectors = classifier.backbone.tokenizer, classifier.prompt.template_vectors()
    if not len(vectors):
        return []
    cosines = F.normalize(vectors) @ F.normalize(classifier.backbone.embeddings.weight[: len(tokenizer)]).T
    cosines[:, tokenizer.all_special_ids] = -1
    best, tokens = cosines.topk(_NEAREST)
    rows = [
        [str(slot), *(tokenizer.decode([token]).strip() for token in own), f"{best[slot - 1, 0]:.2f}"]
        for slot, own in enumerate(tokens.tolist(), 1)
    ]
    header = ["token", *(f"word {place + 1}" for place in range(_NEAREST)), "cosine of word 1"]
    note = "The entries closest to each of the prompt's vectors. A cosine near 0 means no likeness at all."
    return [Table("Nearest words", header, rows, note, words=1 + _NEAREST)]

"""Label words for classes whose names say nothing, found on the training rows alone."""

from functools import cache

import torch
from torch import Tensor

from trainables.backbone import Backbone
from trainables.classifier import Classifier
from trainables.config import TrialConfig
from trainables.errors import InputError
from trainables.rows import Rows, membership
from trainables.sampling import sample_of

_LIKELY = 200  # a class chooses among this many words that the model finds likeliest for it


def with_label_words(backbone: Backbone, config: TrialConfig, train: Rows, precision: str) -> TrialConfig:
    """`config`, with words in place of the order to search. The backbone must be as pretrained."""
    if not config.search_label_words:
        return config
    sample = sample_of(train, classes := len(config.label_words))
    members = torch.from_numpy(membership(sample.labels, classes))
    # The template's own words stand in for vectors that have learnt nothing yet.
    reader = Classifier(
        backbone,
        config.model_copy(update={"prompt": "discrete", "class_means": 0, "demonstrations": False}),
        precision,
    )
    likelihoods = _log_likelihoods(reader, sample)

    words: list[list[str]] = []
    whole_word = cache(reader.layout.whole_word)
    for likely, telling in zip(*_evidence(likelihoods, members), strict=True):
        candidates: dict[str, float] = {}
        for token in likely.argsort(descending=True, stable=True).tolist():
            if (word := whole_word(token)) and not any(word in taken for taken in words):
                candidates[word] = float(telling[token])
            if len(candidates) == _LIKELY:
                break
        if not candidates:
            raise InputError("The model's vocabulary has too few whole words to search. Pass --label-words.")
        words.append(sorted(candidates, key=lambda word: -candidates[word])[: config.search_label_words])
    return config.model_copy(update={"label_words": tuple(map(" ".join, words)), "search_label_words": 0})


@torch.no_grad()
def _log_likelihoods(reader: Classifier, rows: Rows) -> Tensor:
    """Of every token at each row's mask, [rows, vocabulary]."""
    logits = reader.over_rows(reader.encode(rows.texts), lambda _, mask: reader.vocabulary_logits(mask))
    return logits.log_softmax(1).cpu()


def _evidence(likelihoods: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
    """Each class's mean for each token, and its lead over the best other class in standard deviations."""
    shares = torch.where(members.any(0), members.float(), 1.0)  # a class without rows is like all of them
    means = (shares / shares.sum(0)).T @ likelihoods
    spread = (likelihoods - means[members.int().argmax(1)]).square().mean(0).sqrt() + 1e-3
    best, second = means.topk(2, dim=0).values
    return means, (means - torch.where(means == best, second, best)) / spread

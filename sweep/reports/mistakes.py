"""What the winners get wrong on the test rows."""

import numpy as np

from sweep.reports.blocks import Table
from sweep.reports.outcome import Outcome
from trainables.class_loss import names_of

_SHOWN, _LONGEST_TEXT = 15, 400
_NO_ANSWER = "(not parsed)"


def mistake_blocks(outcome: Outcome) -> list[Table]:
    runs = list(outcome.tested.values())
    if not runs:
        return []
    truth, predicted, probabilities = (
        np.concatenate([getattr(run, name) for run in runs])
        for name in ("truth", "predicted", "probabilities")
    )
    wrong, labels = truth != predicted, outcome.labels
    # Of a row's wrong decisions, the one that was made most firmly.
    sureness = np.where(wrong, np.where(predicted, probabilities, 1 - probabilities), 0)
    sureness = np.nan_to_num((sureness if outcome.multilabel else sureness * predicted).max(1), nan=-1)
    texts = [text for run in runs for text in run.texts]
    worst: dict[tuple[str, ...], int] = {}
    for row in np.argsort(-sureness, kind="stable"):
        if wrong[row].any() and len(worst) < _SHOWN:
            worst.setdefault(texts[row], row)

    def named(members: np.ndarray, row: int) -> str:
        return ", ".join(names_of(members[[row]], labels, multilabel=True)[0])

    rows = [
        [_cut(" | ".join(text)), named(truth, row)]
        + ([_NO_ANSWER, "-"] if sureness[row] < 0 else [named(predicted, row), f"{sureness[row]:.1%}"])
        for text, row in worst.items()
    ]
    note = (
        "Confidence is uncalibrated. A wrong label in the data often shows up here."
        if rows
        else "There are none."
    )
    return [
        _by_label(truth, predicted, labels) if outcome.multilabel else _confusion(truth, predicted, labels),
        Table(
            "The most confident mistakes", ["text", "label", "prediction", "confidence"], rows, note, words=3
        ),
    ]


def _confusion(truth: np.ndarray, predicted: np.ndarray, labels: list[str]) -> Table:
    answers = list(labels)
    if (unanswered := ~predicted.any(1)).any():
        predicted, answers = np.c_[predicted, unanswered], [*labels, _NO_ANSWER]
    counts = truth.T.astype(float) @ predicted
    return Table(
        "Confusion matrix",
        ["label", *answers],
        [[label, *(f"{count:,.0f}" for count in row)] for label, row in zip(labels, counts, strict=True)],
        "Test rows of all seeds: a row for each label and a column for each prediction, shaded by row.",
        shades=(counts / counts.sum(1, keepdims=True).clip(1)).tolist(),
    )


def _by_label(truth: np.ndarray, predicted: np.ndarray, labels: list[str]) -> Table:
    counts = np.array([each.sum(0) for each in (truth & predicted, truth & ~predicted, ~truth & predicted)]).T
    return Table(
        "Confusion by label",
        ["label", "found", "missed", "wrongly given"],
        [[label, *(f"{count:,}" for count in row)] for label, row in zip(labels, counts, strict=True)],
        "Test rows of all seeds.",
        shades=(counts / counts.sum(1, keepdims=True).clip(1)).tolist(),
    )


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."

"""The part of the plan that shows what was read from a user's own files."""

from collections.abc import Iterator

from sweep.data.labelled import Part
from sweep.plan import Plan
from sweep.summary import described
from trainables.rows import membership
from trainables.template import kinds_in

_LINES_SHOWN = 5


def own_lines(plan: Plan) -> Iterator[tuple[str, str]]:
    assert plan.own
    labelled = plan.own.labelled
    for name, part in labelled.parts.items():
        yield name.title(), f"{len(part.rows):,} rows from {part.origin} ({part.how})"
        if name == "train":
            texts, labels = (
                ", ".join(map(repr, names)) for names in (labelled.text_columns, labelled.label_columns)
            )
            yield (
                "",
                f"text: {texts}; {'labels, several to a row' if plan.task.multilabel else 'label'}: {labels}",
            )
        yield "", _class_sizes(part, labelled.labels)
        for reason, numbers in part.dropped.items():
            shown = ", ".join(map(str, numbers[:_LINES_SHOWN])) + ", ..." * (len(numbers) > _LINES_SHOWN)
            yield "", f"dropped {len(numbers):,}, {reason}: {part.unit}{'s' * (len(numbers) > 1)} {shown}"

    if plan.own.caution:
        yield "Check", plan.own.caution
    split, first = plan.split, plan.grid.points[0]
    sizes = f"{len(split.train):,} train, {len(split.dev):,} dev and {len(split.test):,} test rows"
    if plan.protocol == "no_estimate":
        yield "Splits", described(plan)
    else:
        yield (
            "Splits",
            f"a stratified fold for each seed: about {sizes}" if plan.protocol == "folds" else sizes,
        )
    if "mask" in kinds_in(first.template):
        words = (
            "searched for on each seed's train rows"
            if first.search_label_words
            else ", ".join(first.label_words)
        )
        yield "Prompt", f"{first.template} with label words {words}"


def _class_sizes(part: Part, labels: tuple[str, ...]) -> str:
    sizes = [
        f"{label}: {size:,}"
        for label, size in zip(labels, membership(part.rows.labels, len(labels)).sum(0), strict=True)
    ]
    return ", ".join(sizes)

"""The pictures. Scores come as fractions and are drawn as percentages."""

import io
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import fmean

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sweep.ledger import Record
from sweep.summary import Spread

_STYLE = {
    "text.parse_math": False,  # a label may hold a dollar sign
    "svg.fonttype": "none",  # text stays text, so that the viewer's fonts draw any script
    "svg.hashsalt": "promptsweep",
    "pdf.fonttype": 42,
    "font.family": "sans-serif",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@contextmanager
def _chart(x: str, y: str, panels: int = 1) -> Iterator[tuple[Figure, list[Axes]]]:
    with _styled():
        figure = Figure(figsize=(8, 3.4), layout="constrained")
        axes = list(figure.subplots(1, panels, squeeze=False)[0])
        axes[0].set(xlabel=x, ylabel=y)
        yield figure, axes
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right upper")


def rendered(figure: Figure, suffix: str) -> bytes:
    buffer = io.BytesIO()
    with _styled():
        figure.savefig(buffer, format=suffix)
    return buffer.getvalue()


def inline_svg(figure: Figure) -> str:
    svg = rendered(figure, "svg").decode()
    return svg[svg.index("<svg") :]


def curves(winners: Mapping[str, Sequence[Record]], metric: str) -> Figure:
    """For each name, the seeds' mean dev score and its range, at the updates that most of them reached."""
    with _chart("update", f"dev {metric}, %") as (figure, [axes]):
        for name, records in winners.items():
            scores: dict[int, list[float]] = defaultdict(list)
            for evaluation in (evaluation for record in records for evaluation in record.curve):
                scores[evaluation.step].append(100 * evaluation.dev[metric])
            most = max(map(len, scores.values()), default=0)
            steps = sorted(step for step in scores if len(scores[step]) > most / 2)
            mean, low, high = ([take(scores[step]) for step in steps] for take in (fmean, min, max))
            [line] = axes.plot(steps, mean, marker="o", markersize=3, label=name)
            axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
            if len(steps) == 1:  # a band would have no width
                axes.vlines(steps, low, high, color=line.get_color(), alpha=0.4)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def lines(
    scores: Mapping[str, Mapping[float, Spread]], x: str, metric: str, mark: tuple[str, float] | None
) -> Figure:
    with _chart(x, f"test {metric}, %") as (figure, [axes]):
        for name, points in scores.items():
            places = sorted(points)
            means, errors = _percent([points[place] for place in places])
            axes.errorbar(places, means, errors, marker="o", capsize=3, label=name)
        if mark:
            axes.axvline(mark[1], color="grey", linestyle="--", label=mark[0])
    return figure


def bars(scores: Mapping[str, Mapping[str, Spread]], metric: str) -> Figure:
    """A group for each setting, and in it a bar for each method."""
    settings = list(dict.fromkeys(setting for own in scores.values() for setting in own))
    width = 0.8 / len(scores)
    with _chart("", f"test {metric}, %") as (figure, [axes]):
        for place, (name, own) in enumerate(scores.items()):
            lefts = [settings.index(setting) - 0.4 + place * width for setting in own]
            means, errors = _percent(list(own.values()))
            axes.bar(lefts, means, width, yerr=errors, align="edge", capsize=3, label=name)
        axes.set_xticks(range(len(settings)), settings)
    return figure


def scatters(panels: Mapping[str, np.ndarray], classes: np.ndarray, labels: Sequence[str]) -> Figure:
    """Each panel is [rows, 2]."""
    with _chart("", "", len(panels)) as (figure, axes):
        for own, (title, points) in zip(axes, panels.items(), strict=True):
            for label in np.unique(classes):
                x, y = points[classes == label].T
                own.scatter(x, y, s=7, alpha=0.7, linewidths=0, label=labels[label])
            own.set(title=title, xticks=[], yticks=[])
    return figure


def _percent(spreads: Sequence[Spread]) -> tuple[list[float], list[float]]:
    return [100 * each.mean for each in spreads], [100 * (each.std or 0) for each in spreads]

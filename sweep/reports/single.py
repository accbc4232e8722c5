"""`report.html`: one sweep."""

from collections.abc import Sequence
from statistics import fmean

from sweep.folder import Folder
from sweep.reports.blocks import Block, Picture, Table, value_text
from sweep.reports.comparison import shown
from sweep.reports.formats import file_content
from sweep.reports.landscape import search_blocks
from sweep.reports.mistakes import mistake_blocks
from sweep.reports.outcome import Outcome
from sweep.summary import Summary
from trainables import storage


def title_of(summary: Summary) -> str:
    return f"{summary.space} on {summary.task} with {summary.model}"


def sweep_blocks(outcome: Outcome) -> list[Block]:
    from sweep.reports.figures import curves  # slow to import

    blocks: list[Block] = [_scores(outcome.summary), _winners(outcome), *search_blocks(outcome)]
    if winners := list(outcome.winners.values()):
        note = "The mean and the range of the seeds' winners, at the updates that most of them reached."
        blocks.append(Picture("Dev curves", curves({"winners": winners}, outcome.summary.metric), note))
    if replies := outcome.summary.unparsed_replies:
        title = f"{outcome.summary.unparsed:,} answers could not be parsed, and count as wrong"
        blocks.append(Table(title, ["some of the replies"], [[each] for each in replies]))
    return [*blocks, *mistake_blocks(outcome)]


def write_report(outcome: Outcome, blocks: Sequence[Block]) -> None:
    storage.write_whole(Folder(outcome.path).report, file_content("html", title_of(outcome.summary), blocks))


def _scores(summary: Summary) -> Table:
    if not summary.test:
        return Table("Test scores", [], [], summary.test_describes or "The winners have not been tested.")
    names = sorted(summary.test.keys() - {"loss"}, key=lambda name: (name != summary.metric, name))
    spreads = [summary.test[name] for name in names]
    rows = [["This sweep", *map(shown, spreads)]]
    if summary.protocol == "folds":
        ends = (spread.interval for spread in spreads)
        rows.append(
            [
                "Its 95% interval",
                *(f"{100 * each[0]:.1f} to {100 * each[1]:.1f}" if each else "-" for each in ends),
            ]
        )
    zero_shot = (
        f"Zero-shot, on {summary.baselines.zero_shot_rows} of the test rows" if summary.baselines else ""
    )
    others = {
        "The exported model": summary.export and summary.export.test,
        zero_shot: summary.baselines and summary.baselines.zero_shot,
        "Always the commonest class": summary.baselines and summary.baselines.majority,
    }
    for name, scores in others.items():
        if isinstance(scores, dict):
            rows.append([name, *(f"{100 * scores[each]:.1f}" for each in names)])
    how = "pooled over the folds" if summary.protocol == "folds" else "± the standard deviation over seeds"
    model = f" The exported model is {summary.export.describes}." if summary.export else ""
    return Table("Test scores", ["", *names], rows, f"Percent, {how}. {summary.test_describes}{model}")


def _winners(outcome: Outcome) -> Table:
    summary, metric, rows = outcome.summary, outcome.summary.metric, []
    for seed in summary.seeds:
        own = [
            t[f"dev_{metric}"] for t in outcome.trials if (t["seed"], t["status"]) == (seed.seed, "complete")
        ]
        tied = f"{sum(score >= max(own) - 5e-7 for score in own)} of {len(own)}" if own else "-"
        dev, test = seed.dev[metric], seed.test[metric] if seed.test else None
        scores = ["-", "-"] if test is None else [f"{test:.1%}", f"{100 * (test - dev):+.1f}"]
        chosen = (value_text(seed.config[key]) for key in summary.swept)
        rows.append([str(seed.seed), *chosen, str(seed.step), tied, f"{dev:.1%}", *scores])
    note = "Of trials that tie at the top, the lowest dev loss wins."
    if gaps := [seed.test[metric] - seed.dev[metric] for seed in summary.seeds if seed.test]:
        note += f" From dev to test the score moves by {100 * fmean(gaps):+.1f} points on average."
    header = ["seed", *summary.swept, "update", "tied at the top", f"dev {metric}", f"test {metric}", "gap"]
    return Table("Each seed's winner", header, rows, note, words=1 + len(summary.swept))

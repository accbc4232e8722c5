"""The plan and the closing table, as the terminal shows them."""

import shlex
from collections.abc import Iterable, Iterator
from datetime import timedelta

from rich.console import Console

from search_spaces.axes import Axis, Range
from search_spaces.space import BUILT_IN, load_space
from sweep.data.tasks import TASKS
from sweep.display_rows import own_lines
from sweep.plan import Plan
from sweep.reports.blocks import Table, value_text
from sweep.reports.formats import grid_of
from sweep.summary import Spread, Summary
from trainables.prompts import PROMPTS

_LONG_ON_A_CPU = 5_000  # updates


def show_catalogue(console: Console) -> None:
    console.print("Spaces (default task)", style="bold")
    for space in map(load_space, BUILT_IN):
        console.print(f"  {space.name:<26}{space.description} ({space.task or 'none'})")
    console.print("\nTasks (labels, metric)", style="bold")
    for task in TASKS.values():
        console.print(f"  {task.name:<12}{task.about} ({len(task.labels)}, {task.metric})")


def show_plan(plan: Plan, console: Console) -> None:
    for heading, text in _plan_lines(plan):
        console.print(f"{heading:<9}{text}")
    console.print()


def show_summary(summary: Summary, console: Console) -> None:
    metric, in_folds = summary.metric, summary.protocol == "folds"
    header = ["seed", *summary.swept, "update", f"dev {metric}", f"{'fold' if in_folds else 'test'} {metric}"]
    rows = []
    for seed in summary.seeds:
        chosen = (value_text(seed.config[key]) for key in summary.swept)
        test = f"{seed.test[metric]:.1%}" if seed.test else "-"
        rows.append([str(seed.seed), *chosen, str(seed.step), f"{seed.dev[metric]:.1%}", test])
    console.print(grid_of(Table("", header, rows, words=0)))
    console.print()

    if summary.test:
        console.print(_headline(summary, summary.test[metric]), style="bold")
    if summary.unparsed:
        console.print(
            f"{summary.unparsed:,} answers could not be parsed, and count as wrong. The report shows some."
        )
    if summary.test or summary.protocol == "no_estimate":
        console.print(summary.test_describes)
    else:
        source = shlex.quote(summary.out) if "behind" in summary.mlflow else summary.mlflow["run_id"]
        console.print(f"To test the winners and export a model: python -m sweep.final --from {source}")
    trials, finals = summary.trials, summary.finals
    console.print(
        f"Trials: {trials.trained} trained, {trials.reused} reused, {trials.failed} failed. "
        f"Final runs: {finals.trained} trained, {finals.reused} reused. {summary.seconds:.0f} s."
    )
    console.print(f"Results: {summary.out}, with report.html")
    if export := summary.export:
        own_score = f"; its own test {metric} is {export.test[metric]:.1%}" if export.test else ""
        console.print(f"Model:   {export.describes}{own_score}")
        if summary.swept:
            console.print(
                f"         {', '.join(f'{key}={value_text(export.config[key])}' for key in summary.swept)}"
            )
        console.print(f"         python -m sweep.predict --model {shlex.quote(export.path)} --input FILE")
    if "behind" in summary.mlflow:
        console.print(f"MLflow:  behind. Once {summary.mlflow['uri']} works, repeat the command to catch up.")
        return
    console.print(f"MLflow:  run {summary.mlflow['run_id']} in {summary.mlflow['uri']}")
    needs_server = not summary.mlflow["uri"].startswith("http")
    console.print(
        f"         {'start `mlflow ui`, then ' if needs_server else ''}open {summary.mlflow['link']}"
    )


def _headline(summary: Summary, spread: Spread) -> str:
    score = f"{summary.metric}: {spread.mean:.1%}"
    if summary.protocol == "folds":
        interval = " (95% interval {:.1%} to {:.1%})".format(*spread.interval) if spread.interval else ""
        return f"Out-of-fold {score}{interval}"
    over = "on one seed" if spread.std is None else f"± {spread.std:.1%} over {len(summary.seeds)} seeds"
    return f"Test {score} {over}"


def _plan_lines(plan: Plan) -> Iterator[tuple[str, str]]:
    identity, grid, allocation, strategy = plan.identity, plan.grid, plan.allocation, plan.strategy
    yield "Sweep", f"{identity.space} on {identity.task} with {identity.model}"
    if identity.endpoint:
        yield "", f"the texts are sent to {identity.endpoint}"
    source = plan.data_dir if identity.source == "files" else identity.source
    if plan.own:
        yield from own_lines(plan)
    elif plan.splits:
        sizes = (
            f"{len(plan.split.train)} train, {len(plan.split.dev)} dev and {len(plan.split.test)} test rows"
        )
        yield "Data", f"{sizes} per seed, from {source}"
        if repeats := set().union(*(split.repeated_texts for split in plan.splits.values())):
            yield "", f"the published splits repeat {len(repeats)} of the test texts in train or dev"
    else:
        yield "Data", f"from {source}, which a dry run does not fetch"

    per_seed = strategy.trials_per_seed(grid)
    how = (
        ""
        if per_seed == 1
        else f" by {strategy.search}" + (" with ASHA" if strategy.scheduler == "asha" else "")
    )
    seeds = ", ".join(map(str, plan.grids))
    then = ", each tested" if grid.size == 1 and not plan.own else ", then a test run for each seed"
    if plan.repeats:
        then = f", then the winner on seeds {seeds}, {', '.join(map(str, plan.repeats))}"
    then *= plan.tests
    bound = "up to " if strategy.budget or (strategy.search == "auto" and per_seed > 1) else ""
    yield "Trials", f"{bound}{plan.trials} = {per_seed}{how} x seeds {seeds}{then}"
    for key in grid.varying(grid.points):
        yield "", f"{key}: {_axis(grid.axes[key])}"
    split_rates = [PROMPTS[point.prompt] for point in grid.points if point.backbone_lr is not None]
    if any(prompt.has_parameters for prompt in split_rates):
        reach = "the prompt" + " and the word embeddings" * any(
            prompt.trains_embeddings for prompt in split_rates
        )
        yield (
            "",
            f"lr reaches only {reach}; the layers train at backbone_lr {_axis(grid.axes['backbone_lr'])}",
        )
    if any(point.unlabelled for point in grid.points) and plan.splits:
        texts = len(plan.split.unlabelled)
        yield (
            "",
            f"distilled on {texts:,} unlabelled texts"
            if texts
            else "not distilled: there are no unlabelled texts",
        )
    if reusable := plan.reusable_trials():
        yield "", f"{reusable} are in the ledger already"

    shares = allocation.gpu_shares()
    share = f"{allocation.cpus} CPU" + (f" and {_either(shares)} GPU" if allocation.device == "cuda" else "")
    at_once = _either(allocation.at_once(gpus) for gpus in shares)
    yield "Compute", f"{allocation.device}, {allocation.precision}, {share} per trial, {at_once} at a time"
    if plan.on_cluster:
        cores, cards = (sum(getattr(node, kind) for node in allocation.nodes) for kind in ("cpus", "gpus"))
        yield "", f"on a cluster; nodes: {len(allocation.nodes)}, CPUs: {cores}, GPUs: {cards}"
    updates = round((plan.trials - (reusable or 0)) * plan.updates_per_trial)
    if strategy.budget:
        leeway = ", unless a short trial a seed takes longer; --budget sets a firm limit" * strategy.elastic
        yield "", f"ends within {timedelta(seconds=round(strategy.budget))}, test runs included{leeway}"
    elif allocation.device == "cpu" and strategy.search != "auto" and updates > _LONG_ON_A_CPU:
        yield (
            "",
            f"up to {updates:,} updates is a long run on a CPU; try --search auto, --budget 20m or --quick",
        )
    yield "Output", str(plan.folder.path)


def _either(values: Iterable[float]) -> str:
    return " or ".join(f"{value:.3g}" for value in dict.fromkeys(values))


def _axis(axis: Axis) -> str:
    return f"{axis.low:g} to {axis.high:g}" if isinstance(axis, Range) else ", ".join(map(value_text, axis))

import pytest
from workspace import invoke

from search_spaces.axes import read_settings
from search_spaces.space import BUILT_IN
from sweep.data.tasks import TASKS
from sweep.plan import make_plan
from sweep.request import QUICK_MODEL, Request
from trainables.errors import InputError


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan(space="dart_scl", *settings, **options):
    return make_plan(Request(str(space), settings=read_settings(settings), **options), dry_run=True)


def test_dart_scl_is_the_papers_grid():
    planned = plan()
    assert planned.trials == 400
    assert planned.identity.model == "FacebookAI/roberta-large"
    assert planned.grid.swept == {
        "lr": (1e-5, 5e-5, 1e-4, 2e-4),
        "weight_decay": (0, 0.01, 0.05, 0.1),
        "batch_size": (4, 8, 16, 24, 32),
    }
    expected = {"prompt": "dart", "fluency_weight": 1, "contrastive": "scl", "contrastive_weight": 0.5}
    expected |= {
        "backbone_lr": 1e-5,
        "max_steps": 250,
        "eval_every": 20,
        "patience": 10,
        "schedule": "linear",
    }
    assert all(point.model_dump(include=set(expected)) == expected for point in planned.grid.points)


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - {"auto", "llm", "lmbff", "pet"}))
def test_every_built_in_space_plans_the_method_that_it_names(name):
    prompt, _, term = name.removesuffix("_topics").partition("_")
    for point in plan(name).grid.points:
        assert (point.prompt, point.contrastive) == (prompt.replace("finetune", "none"), term or "none")
        assert point.fluency_weight == (prompt == "dart")
        assert point.effective_class_weight == (0.5 if prompt == "finetune" and term else 1)


@pytest.mark.parametrize(
    ("space", "task", "trials", "values"),
    [
        ("ptuning_bbscl_random", "sst2", 400, {"accumulation": 1, "max_length": 128}),
        ("dart_scl", "mnli", 240, {"accumulation": 2, "max_length": 256}),
        ("dart_scl", "ade", 2, {"lr": 5e-5, "weight_decay": 0.01, "batch_size": 4, "metric": "f1"}),
        ("hybrid", "sib200", 24, {"lr": 1e-5, "batch_size": 32, "epochs": 50, "virtual_tokens": 6}),
        ("dart_bbscl_partition", "trec", 400, {"multiclass": "one_vs_all"}),
        ("finetune_scl", "trec", 5, {"multiclass": "one_vs_all", "epochs": 100, "template": "{text}"}),
        ("continuous", "wcm", 24, {"template": "{virtual} {mask} {text}"}),
    ],
)
def test_per_task_grids(space, task, trials, values):
    planned = plan(space, task=task)
    assert (planned.trials, planned.grid.points[0].model_dump(include=set(values))) == (trials, values)


def test_a_users_value_overrules_the_per_task_value_of_the_space_it_extends(tmp_path):
    (tmp_path / "a.yaml").write_text("extends: dart\nconfig: {lr: [1e-3, 1e-4]}\ntasks: {cr: {lr: 1e-2}}")
    assert plan("a.yaml", task="ade").grid.swept == {"lr": (1e-3, 1e-4)}
    assert plan("a.yaml", task="cr").grid.axes["lr"] == (1e-2,)


@pytest.mark.parametrize("task", TASKS)
def test_pets_templates_suit_every_task(task):
    [point] = make_plan(Request("pet", task), dry_run=True, may_lack_data=True).grid.points
    assert len({member.template for member in point.members()}) == 3


def test_list_shows_every_space_and_task():
    listed = {line.split()[0] for line in invoke("run", "--list").stdout.splitlines() if line.startswith(" ")}
    assert (len(BUILT_IN), len(TASKS)) == (23, 17)
    assert listed == {*BUILT_IN, *TASKS}


def test_set_fixes_and_sweeps():
    planned = plan(
        "dart", "lr=1e-5, 1e-4,0.00001", "weight_decay=0", "batch_size=8", "batch_size=4", "backbone_lr=none"
    )
    assert planned.grid.swept == {"lr": (1e-5, 1e-4), "batch_size": (8, 4)}
    assert planned.grid.points[0].backbone_lr is None


def test_commas_belong_to_templates_and_label_words():
    grid = plan(
        "discrete", "template={text}, so {mask}", "label_words=no,yes", "label_words=bad, good", task="sst2"
    ).grid
    assert grid.axes["template"] == ("{text}, so {mask}",)
    assert grid.swept == {"label_words": (("no", "yes"), ("bad", "good"))}


def test_quick_yields_to_the_users_own_choices():
    quick = plan(quick=True)
    assert (quick.identity.model, quick.trials) == (QUICK_MODEL, 10)
    assert {(point.batch_size, point.max_steps) for point in quick.grid.points} == {(8, 30)}
    own = plan("dart_scl", "max_steps=3", quick=True, model="a/b")
    assert (own.identity.model, own.grid.points[0].max_steps) == ("a/b", 3)


def test_points_that_cannot_differ_are_one_trial():
    assert plan("dart_scl", "max_steps=0").trials == 5
    assert len(plan("hybrid", "prompt=none,discrete,hybrid").grid.points) == 1 + 1 + 8
    assert len(plan("discrete", "contrastive=none,scl", "temperature=0.1,0.2,0.3").grid.points) == 4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_own_space_file(tmp_path, encoding):
    (tmp_path / "spaces").mkdir()
    (tmp_path / "spaces/base.yaml").write_text("extends: dart\ntask: cr\nconfig: {batch_size: 8}")
    text = "extends: base.yaml\r\nconfig:\r\n  lr: [1e-4, 2e-4]\r\n  label_words: [No, Sí]\r\n"
    (tmp_path / "spaces/mine.yaml").write_text(text, encoding)
    planned = plan("spaces/mine.yaml")
    assert (planned.identity.space, planned.identity.task, planned.trials) == ("mine", "cr", 2 * 4 * 5)
    assert planned.grid.points[0].label_words == ("No", "Sí")


def test_ranges_are_for_optuna(tmp_path):
    (tmp_path / "a.yaml").write_text("extends: dart\nconfig: {lr: {low: 1e-5, high: 1e-3, log: true}}")
    assert plan("a.yaml", search="optuna", trials=500, seeds=[1]).trials == 500
    with pytest.raises(InputError, match="Use --search optuna"):
        plan("a.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: dart\nconfg: {}", "Did you mean 'config'"),
        ("extends: dart\nconfig: {bach_size: 4}", "Did you mean 'batch_size'"),
        ("extends: dart\nconfig: {lr: 1, lr: 2}", "'lr' is given twice"),
        ("extends: dart\nconfig: {lr: []}", "empty list"),
        ("extends: dart\nconfig: {lr: {low: 1, high: 0.1}}", "low below high"),
        ("extends: dart\nconfig: {lr: {low: -1, high: 0.1}}", "lr cannot be -1"),
        ("extends: dart\nconfig: {temperature: [0.1, 0.2]}", "no effect, because contrastive is none"),
        ("extends: dart\ntasks: {mnlli: {lr: 1}}", "Did you mean 'mnli'"),
        ("extends: dart\nconfig: {epochs: 3}", "epochs would have no effect"),
        ("extends: dart_scl\nconfig: {prototypes: {low: 0, high: 1}}", "not a number"),
        ("extends: a.yaml", "extends itself"),
        ("config: {lr: 1e-5}", "--task with a built-in"),
        ("config:\n  template: {text} is {mask}", "not readable as YAML.*line 2"),
        ("", "holds sections"),
    ],
)
def test_bad_space_files(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        plan("a.yaml")


def test_a_grid_past_the_limit_is_refused():
    values = ",".join(map(str, range(1, 1001)))
    with pytest.raises(InputError, match="the limit is 100,000"):
        plan("dart", f"batch_size={values}", f"max_steps={values}")


def test_an_option_may_overrule_or_complete_a_files_key(tmp_path):
    (tmp_path / "a.yaml").write_text("extends: discrete\nconfig: {epochs: 3, temperature: 0.5}")
    [point] = plan("a.yaml", "max_steps=5", "contrastive=scl").grid.points
    assert (point.total_steps(32), point.temperature) == (5, 0.5)

"""The steps of docs/cluster.md, with the real `ray up` over ssh."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from lab import lab
from processes import launch, wait_for
from recovery import arguments
from workspace import Workspace, invoke_json

pytestmark = pytest.mark.lab
PROJECT = Path(__file__).parents[1]
GRID = ("--set", "batch_size=4,8,16", "--set", "max_steps=120")  # long enough for every worker to start


@pytest.fixture
def hosts(tmp_path):
    with lab(tmp_path, machines=2) as hosts:
        yield hosts


def test_from_ray_up_to_ray_down(space, hosts):
    laptop, head, worker = hosts
    clone = laptop.home / "clone"
    shutil.copytree(PROJECT, clone, ignore=shutil.ignore_patterns(".*", "runs", "mlflow.db"))
    shutil.copytree(space.model, clone / "model")
    file = (clone / "cluster/lab.yaml").read_text().replace("USER_NAME", "root")
    file = file.replace("HEAD_ADDRESS", head.address).replace("WORKER_ADDRESS", worker.address)
    (clone / "cluster/lab.yaml").write_text(file)
    relative = Workspace(clone, Path("model"))
    relative.data, relative.out = Path("data"), Path("runs/lab")

    def script(verb, *words):
        return f". env/bin/activate; cd clone; ray {verb} cluster/lab.yaml {shlex.join(words)}"

    def ray(verb, *words):
        return laptop.run(script(verb, *words))

    ray("up", "--yes")
    for folder in ("data/", "model/"):
        ray("rsync-up", folder, folder)
    wait_for(lambda: worker.runs("raylet"))
    for package in ("search_spaces", "sweep", "trainables"):  # the sweep has to bring its own code
        shutil.rmtree(next(worker.home.glob(f".promptsweep/env/lib/*/site-packages/{package}")))
    ray("exec", "--tmux", shlex.join(["python", "-m", "sweep.run", *arguments(relative)[1:], *GRID]))
    alone = invoke_json(*arguments(space), *GRID)
    wait_for(lambda: "sweep.run" not in head.run("ps -eo args= | grep ^python || true"), 240)
    screen = ray("exec", "tmux capture-pane -p -J -S -")
    assert "Test accuracy" in screen, screen

    count = "import ray; ray.init(); print('nodes:', sum(node['Alive'] for node in ray.nodes()))"
    assert "nodes: 2" in ray("exec", shlex.join(["python", "-c", count]))
    assert "Autoscaler status" in ray("exec", "ray status")
    assert "AuthenticationError" in ray("exec", "RAY_AUTH_TOKEN=wrong ray status || true")
    assert "ray" not in head.run("bash -ic 'basename $(type -P ray) || true' 2> /dev/null")

    ray("rsync-down", "runs/", "runs/")
    summary = json.loads((clone / "runs/lab/summary.json").read_text())
    assert (summary["seeds"], summary["records"]) == (alone["seeds"], alone["records"])
    records = [json.loads(path.read_text()) for path in clone.glob("runs/lab/ledger/*.json")]
    assert {record["provenance"]["node"] for record in records} == {head.address, worker.address}
    assert not {"data", "model", "runs", "mlflow.db"} & {path.name for path in worker.home.iterdir()}

    with launch(laptop.command(script("exec", "--port-forward", "5000", "mlflow ui"))) as tunnel:
        query = f"http://127.0.0.1:5000/api/2.0/mlflow/runs/get?run_id={summary['mlflow']['run_id']}"
        fetch = f"import urllib.request as r; print(r.urlopen('{query}').read())"
        wait_for(lambda: "FINISHED" in laptop.run(f"python3 -c {shlex.quote(fetch)} || true"))
        ray("down", "--yes")
        for process in [*tunnel.children(recursive=True), tunnel]:
            process.kill()
    wait_for(lambda: not head.runs("raylet") and not worker.runs("raylet"), 180)
    assert (head.home / "runs/lab/summary.json").exists()

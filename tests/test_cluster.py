"""`--address` on real Ray nodes that share this machine. Their GPUs are only Ray's bookkeeping."""

import json
import socket
import time

import pytest
import yaml
from recovery import arguments, assert_recovered
from workspace import counts, invoke

from benchmarks.nodes import head_without_cpus
from sweep.progress import Progress
from trainables.tune import Worker

AUTOSCALED = {
    "max_workers": 1,
    "available_node_types": {
        "head": {"resources": {"CPU": 0}, "max_workers": 0},
        "worker": {"resources": {"CPU": 2, "GPU": 1}, "max_workers": 1},
    },
}


@pytest.fixture
def cluster(space, undisturbed, monkeypatch):
    monkeypatch.setenv("HOME", str(space.path))
    monkeypatch.setenv("HF_ASSETS_CACHE", str(space.path / "assets"))
    with head_without_cpus() as nodes:
        yield nodes


def test_a_head_plans_for_workers_that_come_and_go(space, cluster, undisturbed, monkeypatch):
    (space.path / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump(AUTOSCALED))
    workers, say, report = [], Progress.say_once, Progress.on_report

    def launch_when_asked(self, message):
        say(self, message)
        if not workers:
            workers.append(cluster.add_node(num_cpus=2, num_gpus=1))

    def preempt_in_mid_trial(self, job, state):
        report(self, job, state)
        if len(workers) == 1 and job.trial.seed == 21 and not state.done:
            cluster.remove_node(workers[0], allow_graceful=False)
            workers.append(cluster.add_node(num_cpus=1, num_gpus=1))

    monkeypatch.setattr(Progress, "say_once", launch_when_asked)
    monkeypatch.setattr(Progress, "on_report", preempt_in_mid_trial)
    result = invoke(*arguments(space, "--address", cluster.address, "--json"))
    assert result.exit_code == 0, result.output
    for message in ("1 GPU per trial", "Waiting for a node with 1 CPU and 1 GPU", "A worker was lost"):
        assert message in result.stderr
    assert_recovered(space, json.loads(result.stdout), undisturbed, recorded={})
    [shipped] = space.path.glob("assets/promptsweep/models/*/model.safetensors")
    assert shipped.read_bytes() == (space.model / "model.safetensors").read_bytes()


@pytest.mark.slow
def test_a_worker_that_is_slow_to_start_gets_trials_while_another_keeps_finishing(
    space, cluster, monkeypatch
):
    first, second = space.path / "first", space.path / "second"

    class Staggered(Worker):
        def setup(self, config, model):
            super().setup(config, model)
            try:
                first.touch(exist_ok=False)
            except FileExistsError:
                self.late = True
                time.sleep(2)

        def step(self):
            if hasattr(self, "late"):
                second.touch()
            time.sleep(0 if second.exists() else 0.5)
            return super().step()

    cluster.add_node(num_cpus=2)
    monkeypatch.setattr("sweep.executor.Worker", Staggered)
    rates = ",".join(f"{n}e-4" for n in range(1, 16))
    space.run("--address", cluster.address, "--search-only", "--precision", "fp16", lr=rates, max_steps=1)
    assert second.exists()
    assert counts(space.run("--address", cluster.address, "--dry-run", lr=rates, max_steps=1)) == (
        30,
        0,
        30,
        0,
    )


def test_a_plan_follows_the_nodes_that_there_are(space, cluster):
    def plan(*options):
        return invoke(*space.arguments("--address", cluster.address, "--dry-run", *options)).output

    assert "No node of this cluster offers a CPU" in plan()
    cluster.add_node(num_cpus=2, num_gpus=1)
    assert "1 GPU per trial, 1 at a time" in plan()


def test_an_address_that_nothing_answers_is_refused(space):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = invoke(*space.arguments("--address", f"127.0.0.1:{unused.getsockname()[1]}"))
    assert (result.exit_code, "Cannot join the Ray cluster" in result.stderr) == (2, True)
    assert not space.out.exists()

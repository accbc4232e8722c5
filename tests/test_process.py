"""The commands as real processes: what they import, contact and leave behind."""

import json
import signal
import sys

import pytest
from processes import guarded, launch, survivors, watch


@pytest.fixture
def start(space):
    environment = guarded(space.path)

    def start(*arguments):
        return launch([sys.executable, *arguments], cwd=space.path, env=environment)

    return start


def test_the_guard_notices_a_lookup(space, start):
    start("-c", "import sys; sys.audit('socket.getaddrinfo', 'example.invalid', 80)").communicate()
    assert (space.path / "contacts").read_text() == "example.invalid\n"


def test_a_dry_run_plans_400_trials_offline(space, start):
    output, _ = start("-m", "sweep.run", "--space", "dart_scl", "--dry-run", "--json").communicate()
    assert json.loads(output)["trials"] == {"planned": 400, "trained": 0, "reused": 0, "failed": 0}
    assert (space.path / "contacts").read_text() == ""
    assert {path.name for path in space.path.iterdir()} == {"data", "guard", "contacts"}


def test_help_loads_nothing_heavy(start):
    output, imports = start("-X", "importtime", "-m", "sweep", "run", "--help").communicate()
    assert "--space" in output
    loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "ray", "mlflow", "transformers", "numpy"}


def test_a_sweep_stays_on_this_machine_survives_ctrl_c_and_leaves_no_process(space, start):
    arguments = ["-m", "sweep.run", *space.arguments("--json", max_steps=60, eval_every=20)[1:]]
    first = start(*arguments)
    interrupted, _ = watch(first, until=lambda: any(space.out.glob("ledger/*.json")))
    first.send_signal(signal.SIGINT)
    assert "repeat the command" in first.communicate()[1]
    assert (first.returncode, survivors(interrupted)) == (130, [])

    second = start(*arguments)
    processes, addresses = watch(second)
    output, messages = second.communicate()
    assert second.returncode == 0, messages
    assert json.loads(output)["trials"]["reused"] >= 1
    assert any("raylet" in line for line in processes.values())
    assert not any("dashboard/dashboard.py" in line for line in processes.values())
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert (space.path / "contacts").read_text() == ""
    assert survivors(processes) == []
    assert "Ray" not in messages
    assert "Started a local Ray" in (space.out / "sweep.log").read_text()

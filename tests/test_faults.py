"""Faults that strike the command as a real process. `make test-faults` adds the slow ones."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from processes import launch, survivors, watch
from recovery import ALL_RUNS, SEARCH_RUNS, arguments, assert_recovered, ledger
from workspace import Workspace

_QUICK_KILLS = (7,)


@pytest.fixture
def start(space):
    def start(*prefix):
        command = [*prefix, sys.executable, "-m", "sweep", *arguments(space, "--json")]
        return launch(command, cwd=space.path, env=os.environ | {"TMPDIR": scratch, "RAY_TMPDIR": scratch})

    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:  # a killed command cannot clear up
        yield start


def finish(command):
    processes, _ = watch(command)
    output, messages = command.communicate()
    assert (command.returncode, survivors(processes)) == (0, []), messages
    return json.loads(output), messages


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed not in _QUICK_KILLS)) for seed in range(20)]
)
def test_the_driver_is_killed(space, start, undisturbed, seed):
    """Each number of finished runs gets its turn, from none, while things start up, to all."""
    runs, command = seed % (ALL_RUNS + 1), start()
    processes, _ = watch(command, until=lambda: len(ledger(space)) >= runs)
    moment = time.monotonic() + random.Random(seed).uniform(0, 0.15 if runs else 12)
    processes |= watch(command, until=lambda: time.monotonic() >= moment)[0]
    command.kill()
    assert (command.wait(), survivors(processes)) == (-signal.SIGKILL, [])

    recorded = ledger(space)
    assert_recovered(space, finish(start())[0], undisturbed, recorded)


def test_a_worker_is_killed(space, start, undisturbed):
    command = start()
    watch(command, until=lambda: ledger(space))
    while command.poll() is None:
        with suppress(psutil.Error, StopIteration):
            next(each for each in command.children(recursive=True) if ".train" in each.cmdline()[0]).kill()
            break
    summary, messages = finish(command)
    assert "A worker was lost" in messages
    assert_recovered(space, summary, undisturbed, recorded={})


@pytest.fixture
def small_disk(space):
    """A file system of 8 MB for the output folder and MLflow: a command prefix, and its path from outside."""
    (disk := space.path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=8m tmpfs "$0" && echo mounted && read _'
    if not shutil.which("unshare"):
        pytest.skip("needs Linux namespaces")
    with launch(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script, disk], stdin=subprocess.PIPE
    ) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs user namespaces")
        enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        yield [*enter, "env", f"--chdir={disk}"], Path(f"/proc/{holder.pid}/root{disk}")


@pytest.mark.slow
@pytest.mark.parametrize("runs", [2, SEARCH_RUNS])
def test_the_disk_fills_up(space, start, undisturbed, small_disk, runs):
    enter, disk = small_disk
    space.out, seen = Path("out"), Workspace(space.path, space.model)
    seen.out = disk / "out"
    command = start(*enter)
    processes, _ = watch(command, until=lambda: len(ledger(seen)) >= runs)
    with (disk / "filler").open("wb", buffering=0) as filler:
        while command.poll() is None:  # again and again, since MLflow's journal comes and goes
            with suppress(OSError):
                filler.write(bytes(8 << 20))
            time.sleep(0.01)
    messages = command.communicate()[1]
    assert (command.returncode, survivors(processes)) == (1, [])
    assert "No space left on device" in messages.splitlines()[-1]
    assert "Traceback" not in messages

    (disk / "filler").unlink()
    recorded = ledger(seen)
    summary, _ = finish(start(*enter))
    shutil.copy(disk / "mlflow.db", space.path)
    assert_recovered(seen, summary, undisturbed, recorded)

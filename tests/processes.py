"""Watching a command's processes from outside."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

# Loaded by every Python process of the command. It notes and blocks any attempt to leave this machine.
_GUARD = """
import os, sys

def guard(event, args):
    if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event == "socket.getaddrinfo":
        host = args[0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1", os.uname().nodename):
        with open(os.environ["CONTACTS"], "a") as contacts:
            print(host, file=contacts)
        raise OSError("blocked by the test")

sys.addaudithook(guard)
"""


def guarded(folder):
    """An environment in which Python processes note in `folder/contacts` what they try to reach."""
    (folder / "guard").mkdir()
    (folder / "guard/sitecustomize.py").write_text(_GUARD)
    (folder / "contacts").touch()
    environment = os.environ | {"PYTHONPATH": f"{folder}/guard", "CONTACTS": f"{folder}/contacts"}
    del environment["MLFLOW_DISABLE_TELEMETRY"], environment["PYTEST_CURRENT_TEST"]
    environment.pop("CI", None)  # MLflow keeps quiet by itself when it sees either of these
    return environment


def launch(command, **options):
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A background job inherits an ignored Ctrl-C.
    return psutil.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **piped | options
    )


def watch(command, until=lambda: False):
    """The command's descendants with their command lines, and the addresses that any of them listened on."""
    descendants, addresses = {}, set()
    deadline = time.monotonic() + 240
    while True:
        assert time.monotonic() < deadline
        with suppress(psutil.Error):
            for process in [command, *command.children(recursive=True)]:
                descendants[process] = descendants.get(process) or " ".join(process.cmdline())
                addresses |= {each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"}
        for _ in range(25):  # looking is the costly part
            if until() or command.poll() is not None:
                return descendants, addresses
            time.sleep(0.02)


def survivors(processes, seconds=10):
    deadline, alive = time.monotonic() + seconds, list(processes)
    while (alive := [process for process in alive if _runs(process)]) and time.monotonic() < deadline:
        time.sleep(0.1)
    return alive


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return result


def _runs(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def served(command, **options):
    """Runs a server on loopback, and yields its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "start_new_session": True}
    server = subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)], **quiet | options)

    def listens():
        assert server.poll() is None
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(listens)
        yield port
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@contextmanager
def served_model(command, environment, **options):
    """MLflow starts its server by name. Yields the address."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    with served(
        command, env={**environment, "PATH": path, "MLFLOW_DISABLE_TELEMETRY": "true"}, **options
    ) as port:
        yield f"http://127.0.0.1:{port}"

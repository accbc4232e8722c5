"""A private Ray on this machine: on loopback, contacting nothing, and gone afterwards."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import ray
from ray._private import ray_constants, services
from ray._private.node import Node

from sweep.hardware import Machine

WORKER_ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",  # the driver has fetched the model
    "TOKENIZERS_PARALLELISM": "false",
}
_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this confines Ray to loopback on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # at Ray's 15, any other busy program would all but stop the trials
    **WORKER_ENVIRONMENT,
}
# Runs its arguments, and has Linux kill them (prctl option 1, signal 9) when the parent dies.
_TETHER = "import ctypes, os, sys; ctypes.CDLL(None).prctl(1, 9); os.execv(sys.argv[1], sys.argv[1:])"
_agent_python = services._build_python_executable_command_memory_profileable


def _tethered_agent_python(component: str, session_dir: str) -> list[str]:
    """After `kill -9`, Ray's agents would spend a minute trying to tell a server that has died too."""
    tether = [sys.executable, "-IS", "-c", _TETHER] if sys.platform == "linux" else []
    return [*tether, *_agent_python(component, session_dir)]


@contextmanager
def confined() -> Iterator[str]:
    """Nodes that start in this block stay on loopback and contact nothing. Yields a folder for them."""
    with (
        # Not under TMPDIR: the paths of Ray's sockets must stay within about 100 bytes.
        tempfile.TemporaryDirectory(
            prefix="ray-", dir=os.environ.get("RAY_TMPDIR", "/tmp"), ignore_cleanup_errors=True
        ) as folder,
        patch.dict(os.environ, _ENVIRONMENT),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # read from the environment on import
        # The API server asks three cloud metadata addresses where it is running, and no setting stops that.
        # Tune does not need it. Should Ray rename the method, this raises instead of letting it start.
        patch.object(Node, "start_api_server", lambda *args, **kwargs: None),
        patch.object(services, _agent_python.__name__, _tethered_agent_python),
    ):
        yield folder


@contextmanager
def local_ray(machine: Machine) -> Iterator[None]:
    """Start Ray for the length of the block, unless this process has already joined one."""
    if ray.is_initialized():
        yield
        return
    with confined() as folder:
        try:
            ray.init(
                address="local",
                num_cpus=machine.cpus,
                num_gpus=machine.gpus,
                include_dashboard=False,
                _temp_dir=folder,
            )
            yield
        finally:
            ray.shutdown(wait_for_processes=True)

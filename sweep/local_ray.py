"""A private Ray on this machine: on loopback, contacting nothing, and gone afterwards."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.node import Node

from sweep.hardware import Machine

_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this confines Ray to loopback on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # hides the GPUs from a trial that asked for none
    "HF_HUB_OFFLINE": "1",  # the driver has fetched the model
    "TOKENIZERS_PARALLELISM": "false",
}


@contextmanager
def local_ray(machine: Machine) -> Iterator[None]:
    """Start Ray for the length of the block, unless this process has already joined one."""
    if ray.is_initialized():
        yield
        return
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
    ):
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

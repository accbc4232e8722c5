import os
from contextlib import chdir
from pathlib import Path

import pytest
import tiny
import torch

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["NUMBA_DISABLE_JIT"] = "1"  # compiling UMAP takes far longer than a few dozen rows do
# Tests choose their own data and never use a user's tracking server or cluster.
# The data folder stays under another name, for the processes that pytest-xdist starts.
REAL_DATA = os.environ.setdefault("TESTS_DATA_DIR", os.environ.pop("SWEEP_DATA_DIR", ""))
for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "RAY_ADDRESS", "OPENAI_API_KEY"):
    os.environ.pop(name, None)
torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def real_data(pytestconfig):
    if not REAL_DATA:
        pytest.skip("SWEEP_DATA_DIR is not set")
    return Path(pytestconfig.invocation_params.dir, REAL_DATA).resolve()


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("tiny-roberta"))


@pytest.fixture(scope="module")
def shared_ray():
    from sweep.hardware import Machine  # here, so that the training tests run where Ray is not installed
    from sweep.local_ray import local_ray

    with local_ray(Machine(cpus=2, gpus=1, memory=0)):  # the GPU is only Ray's bookkeeping
        yield


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory, tiny_model):
    """The summary of the sweep in `recovery`, on one machine and without faults."""
    from recovery import arguments
    from workspace import Workspace, invoke_json

    space = Workspace(tmp_path_factory.mktemp("undisturbed"), tiny_model)
    with chdir(space.path):
        return invoke_json(*arguments(space, "--gpus-per-trial", "0"))


@pytest.fixture
def cores():
    """Each worker takes seconds to import torch, so a module asks for two only if it needs them."""
    return 1


@pytest.fixture
def space(tmp_path, tiny_model, monkeypatch, cores):
    from workspace import Workspace

    from sweep.hardware import Machine

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Machine, "detect", lambda: Machine(cores, 0, 16 << 30))
    return Workspace(tmp_path, tiny_model)

"""Joining a Ray cluster, and finding out which nodes it has or will launch."""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
import yaml
from ray.exceptions import AuthenticationError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import sweep
import trainables
from sweep.hardware import Machine
from sweep.local_ray import WORKER_ENVIRONMENT
from trainables.errors import InputError, first_line, last_line

_JOINING_SECONDS = 20 * 60  # a new worker first installs torch
_BYTES_PER_CORE = 4 << 30  # for a node type that does not state its memory
_CARDS_BEFORE_BF16 = {"T4": "fp16", "V100": "fp16"} | dict.fromkeys(("K80", "M60", "P4", "P100"), "fp32")


@contextmanager
def joined(address: str, say: Callable[[str], None]) -> Iterator[tuple[Machine, ...]]:
    """Yields the nodes that can run trials. For the address `local` there are none, and nothing is joined."""
    if address == "local":
        yield ()
        return
    try:
        _connect(address)
        yield _nodes(_launcher_config(), say)
    finally:
        ray.shutdown()


def _connect(address: str) -> None:
    host, _, port = address.rpartition(":")
    if address != "auto" and ("://" in address or not (host and port.isdecimal())):
        raise InputError(
            f"--address takes local, auto or the head's HOST:PORT, not '{address}'. To use a cluster, run "
            "the command on one of its nodes."
        )
    environment = {
        # Workers then run this very code, whichever release they have installed.
        "py_modules": [sweep, trainables],
        "env_vars": WORKER_ENVIRONMENT
        | {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"},  # a probe sees the cards
    }
    try:
        if host:  # Ray would keep trying for minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address=address, runtime_env=environment)
    except (OSError, OverflowError, RuntimeError, AuthenticationError) as error:
        raise InputError(
            f"Cannot join the Ray cluster at {address}: {first_line(error)}\n"
            "Check it with `ray status`, or pass --address local."
        ) from error


def _launcher_config() -> dict[str, Any]:
    """The cluster file, as `ray up` has completed it and left it on the head."""
    path, here = Path.home() / "ray_bootstrap_config.yaml", ray.get_runtime_context().get_node_id()
    on_head = any(node["NodeID"] == here and _is_head(node) for node in _alive())
    return yaml.safe_load(path.read_bytes()) if on_head and path.is_file() else {}


def _nodes(config: dict[str, Any], say: Callable[[str], None]) -> tuple[Machine, ...]:
    launchable = _launchable(config)
    if not launchable and config.get("max_workers"):
        _await_a_worker(say)
    probed = _probe([node for node in _alive() if node["Resources"].get("CPU", 0) >= 1])
    nodes = [machine for _, machine in probed]
    if launchable:  # by the file, so that the plan is the same however many of them are up
        card = min((machine.gpu_memory for machine in nodes if machine.gpu_memory), default=0)
        heads = [machine for node, machine in probed if _is_head(node)]
        nodes = heads + [replace(machine, gpu_memory=card) for machine in launchable]
    if not nodes:
        raise InputError("No node of this cluster offers a CPU. Start a worker first.")
    return tuple(nodes)


def _launchable(config: dict[str, Any]) -> list[Machine]:
    """The workers that the autoscaler may start. Of a lab's machines, the file has only the addresses."""
    workers = []
    for kind in config.get("available_node_types", {}).values():
        if not (cpus := (resources := kind["resources"]).get("CPU")):
            continue
        cards = (name.removeprefix("accelerator_type:") for name in resources)
        precision = next(filter(None, map(_CARDS_BEFORE_BF16.get, cards)), "bf16")
        memory = resources.get("memory", cpus * _BYTES_PER_CORE)
        worker = Machine(cpus, resources.get("GPU", 0), memory, cpu_precision="fp32", gpu_precision=precision)
        workers += [worker] * kind["max_workers"]
    return sorted(workers, key=lambda worker: -worker.gpus)[: config.get("max_workers")]


def _await_a_worker(say: Callable[[str], None]) -> None:
    """A plan made for the head alone would leave the workers' GPUs idle."""
    for second in range(_JOINING_SECONDS):
        if any(node["Resources"].get("GPU") or not _is_head(node) for node in _alive()):
            return
        if not second:
            say("Waiting for the cluster's first worker to join.")
        time.sleep(1)
    raise InputError("No worker has joined. `ray monitor` says why, and --address local uses the head alone.")


def _probe(nodes: list[dict[str, Any]]) -> list[tuple[dict[str, Any], Machine]]:
    task: Any = ray.remote(num_cpus=0, max_calls=1)(_this_machine)  # its process must not hold on to a card
    answers = [
        task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote()
        for node in nodes
    ]
    probed = []
    for node, answer in zip(nodes, answers, strict=True):
        with suppress(RayError):  # the node has just left
            try:
                machine = ray.get(answer)
            except RayTaskError as error:
                raise InputError(
                    f"The node {node['NodeManagerAddress']} cannot run trials: {last_line(error)}. Install "
                    "promptsweep where its Ray runs."
                ) from error
            offered = {name.lower() + "s": int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU")}
            probed.append((node, replace(machine, **offered)))
    return probed


def _this_machine() -> Machine:
    import trainables.backbone  # noqa: F401  # a node that lacks a library says so now

    return Machine.detect()


def _alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _is_head(node: dict[str, Any]) -> bool:
    return "node:__internal_head__" in node["Resources"]

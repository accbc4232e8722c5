"""cluster.yaml against Ray's schema, and against a moto server in place of AWS."""

import os
import sys
from pathlib import Path

import boto3
import pytest
import yaml
from processes import served
from ray.autoscaler._private import commands
from ray.autoscaler._private.providers import _clear_provider_cache, _get_node_provider
from ray.autoscaler._private.util import prepare_config, validate_config

from cluster import aws_head
from sweep.cluster import _launchable

PROJECT = Path(__file__).parents[1]
LAPTOP = "192.0.2.7"


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster/lab.yaml"])
def test_a_cluster_file_passes_rays_schema_and_sends_all_that_pip_needs(name):
    config = yaml.safe_load((PROJECT / name).read_text())
    validate_config(prepare_config(config))
    assert config["auth_mode"] == "token"
    packages = {path.parent.name for path in PROJECT.glob("*/__init__.py")} - {"benchmarks"}
    assert set(config["file_mounts"].values()) == packages | {
        "pyproject.toml",
        "constraints.txt",
        "README.md",
    }


@pytest.fixture
def ec2(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MOTO_IAM_LOAD_MANAGED_POLICIES", "true")
    with served([sys.executable, "-m", "moto.server"]) as port:
        settings = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "none",
            "AWS_SECRET_ACCESS_KEY": "none",
            "AWS_EC2_METADATA_DISABLED": "true",
            "HOME": str(tmp_path),
            "SSH_CLIENT": f"{LAPTOP} 50000 22",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # where Ray caches what it has set up
        monkeypatch.setattr("ray.autoscaler._private.aws.config.time", type("Now", (), {"sleep": id}))
        monkeypatch.setattr(commands, "exec_cluster", lambda *_, **__: None)  # moto's nodes have no ssh
        monkeypatch.chdir(PROJECT)
        yield boto3.resource("ec2", region_name="us-west-2")
        _clear_provider_cache()


def test_the_aws_file_creates_and_terminates_its_nodes(ec2, tmp_path):
    config = commands._bootstrap_config(yaml.safe_load(Path("cluster.yaml").read_text()))
    kinds = config["available_node_types"]
    assert [(node.cpus, node.gpus, node.gpu_precision) for node in _launchable(config)] == [
        (8, 1, "bf16")
    ] * 4
    assert kinds["gpu_worker"]["min_workers"] == 0

    provider, image = _get_node_provider(config["provider"], "promptsweep"), next(iter(ec2.images.all())).id
    resolved = {"ImageId": image}  # as EC2 does and moto does not
    provider.create_node(
        kinds["head"]["node_config"] | config["head_node"] | resolved, {"ray-node-type": "head"}, 1
    )
    (on_head := tmp_path / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump(config))
    aws_head.main()
    aws_head.main()  # as `ray up` does
    worker = yaml.safe_load(on_head.read_text())["available_node_types"]["gpu_worker"]["node_config"]
    provider.create_node(worker, {"ray-node-type": "worker"}, 1)

    nodes = {(node.instance_type, node.instance_lifecycle, node.image_id) for node in ec2.instances.all()}
    assert nodes == {("m7i.xlarge", None, image), ("g5.2xlarge", "spot", image)}
    [group] = {each["GroupId"] for node in ec2.instances.all() for each in node.security_groups}
    rules = ec2.SecurityGroup(group).ip_permissions
    opened = [
        (rule["FromPort"], rule["ToPort"], each["CidrIp"]) for rule in rules for each in rule["IpRanges"]
    ]
    assert opened == [(22, 22, f"{LAPTOP}/32")]

    commands.teardown_cluster("cluster.yaml", True, False, None, False)
    assert [node.state["Name"] for node in ec2.instances.all()] == ["terminated"] * 2

"""What cluster.yaml cannot say, done on the head before Ray starts."""

import os
from pathlib import Path
from typing import Any

import boto3
import yaml

_EVERYONE = "0.0.0.0/0"


def pin_image(config: dict[str, Any], image: str) -> None:
    """The head's role may not look up the latest image, and a newer one could bring another Python."""
    head = config["available_node_types"][config["head_node_type"]]["node_config"]["ImageId"]
    for kind in config["available_node_types"].values():
        if kind["node_config"]["ImageId"] == head:
            kind["node_config"]["ImageId"] = image


def narrow_ssh(group: Any, address: str) -> None:
    """Ray opens ssh to the world, whatever the file says."""
    rules = [rule for rule in group.ip_permissions if rule.get("FromPort") == 22]
    allowed = {each["CidrIp"] for rule in rules for each in rule["IpRanges"]}
    ssh = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22}
    if _EVERYONE in allowed:
        if f"{address}/32" not in allowed:
            group.authorize_ingress(CidrIp=f"{address}/32", **ssh)
        group.revoke_ingress(CidrIp=_EVERYONE, **ssh)


def main() -> None:
    path = Path.home() / "ray_bootstrap_config.yaml"
    config = yaml.safe_load(path.read_bytes())
    name, ec2 = config["cluster_name"], boto3.resource("ec2", region_name=config["provider"]["region"])
    wanted = {"tag:ray-cluster-name": name, "tag:ray-node-type": "head", "instance-state-name": "running"}
    [head] = ec2.instances.filter(Filters=[{"Name": key, "Values": [value]} for key, value in wanted.items()])

    pin_image(config, head.image_id)
    draft = path.with_suffix(".partial")  # a running autoscaler rereads the file
    draft.touch(mode=0o600)
    draft.write_text(yaml.safe_dump(config))
    draft.replace(path)

    for group in head.security_groups:
        if group["GroupName"] == f"ray-autoscaler-{name}":  # a group of the user's own is left alone
            narrow_ssh(ec2.SecurityGroup(group["GroupId"]), os.environ["SSH_CLIENT"].split()[0])


if __name__ == "__main__":
    main()

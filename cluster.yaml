# promptsweep on AWS. Run `ray up cluster.yaml` in this folder; docs/cluster.md has the other steps.
cluster_name: promptsweep
max_workers: 4
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false # a stopped node's disk would go on costing money
  disable_launch_config_check: true # aws_head.py rewrites ImageId, which would replace the workers
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # it plans and records, and runs no trial
    max_workers: 0
    node_config:
      InstanceType: m7i.xlarge
      <<: &every_node
        # The region's latest image with NVIDIA's driver.
        ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  gpu_worker:
    resources: {} # Ray looks them up
    min_workers: 0
    max_workers: 4
    node_config:
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      <<: *every_node

# By name, so that data and results in this folder stay here.
file_mounts:
  ~/.promptsweep/source/cluster: cluster
  ~/.promptsweep/source/promptsweep: promptsweep
  ~/.promptsweep/source/search_spaces: search_spaces
  ~/.promptsweep/source/sweep: sweep
  ~/.promptsweep/source/trainables: trainables
  ~/.promptsweep/source/constraints.txt: constraints.txt
  ~/.promptsweep/source/pyproject.toml: pyproject.toml
  ~/.promptsweep/source/README.md: README.md
rsync_exclude: [__pycache__]

setup_commands:
  # A new instance holds apt's locks while it updates itself.
  - for try in {1..60}; do sudo apt-get update && sudo apt-get install --yes python3-venv tmux && break; sleep 10; done
  - bash ~/.promptsweep/source/cluster/install.sh aws
# `ray up --no-restart` skips the start commands and `--restart-only` the setup, so both run this.
head_setup_commands:
  - &prepare python ~/.promptsweep/source/cluster/aws_head.py
head_start_ray_commands:
  - *prepare
  - ray stop
  - >-
    ulimit -n hard; RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --include-dashboard=false
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n hard; ray start --address=$RAY_HEAD_IP:6379

# promptsweep on your own machines. Fill in the capitals, and run `ray up cluster/lab.yaml` at the top of
# the clone; docs/cluster.md has the other steps.
cluster_name: promptsweep-lab
auth_mode: token

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS]
auth:
  ssh_user: USER_NAME
  ssh_private_key: ~/.ssh/promptsweep # Ray copies it to the head, so use a key that opens nothing else

# By name, so that data and results in the clone stay there.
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
  - PYTHON=python3 bash ~/.promptsweep/source/cluster/install.sh
head_start_ray_commands:
  - ray stop
  # Ray's second autoscaler never starts the workers of this provider.
  - >-
    ulimit -n hard; RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --include-dashboard=false
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n hard; ray start --address=$RAY_HEAD_IP:6379

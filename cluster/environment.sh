# The environment of `ray exec`, `ray attach` and Ray's own processes on a node.
. ~/.promptsweep/env/bin/activate
export PROMPTSWEEP_SHELL=1
export RAY_ADDRESS=auto
export TMUX_TMPDIR=~/.promptsweep # a tmux server of the user's own would lack this environment
export RAY_USAGE_STATS_ENABLED=0
export RAY_USAGE_STATS_REPORT_URL=file:///dev/null # Ray would still report that reports are off
export MLFLOW_DISABLE_TELEMETRY=true

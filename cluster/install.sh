#!/usr/bin/env bash
# Installs promptsweep and its pinned versions on one node. The argument names an extra.
set -euo pipefail
cd ~/.promptsweep

exec 9> install.lock
flock 9 # machines may share a home

[ -x env/bin/pip ] || "${PYTHON:-python3}" -m venv env
env/bin/pip install --quiet --constraint source/constraints.txt "./source${1:+[$1]}"

# Ray begins each command with these words, so the user's own shells stay as they are. A shell within one
# of Ray's, as in tmux, reads ~/.bashrc again, which may put another Python first.
hook='if [[ ${BASH_EXECUTION_STRING-} == "source ~/.bashrc;"* || ${PROMPTSWEEP_SHELL-} ]]; then . ~/.promptsweep/source/cluster/environment.sh; fi'
grep --quiet --no-messages --line-regexp --fixed-strings "$hook" ~/.bashrc || printf '\n%s\n' "$hook" >> ~/.bashrc

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-faults test-cluster lint bench pins

demo: .venv/installed
	$(BIN)/python -m sweep.run --space dart_scl --task demo --quick

test: .venv/installed
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

test-slow: .venv/installed
	$(BIN)/python -m pytest -m slow

test-faults: .venv/installed
	$(BIN)/python -m pytest -m '' tests/test_faults.py tests/test_recovery.py tests/test_cluster.py

# Needs root, sshd, rsync, tmux and iproute2.
test-cluster: .venv/installed
	$(BIN)/python -m pytest -m '' tests/test_lab.py tests/test_aws.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed
	$(BIN)/python -m benchmarks.step
	$(BIN)/python -m benchmarks.recipe
	$(BIN)/python -m benchmarks.sweeps

# Records what is installed, less the parts that differ between CPU and CUDA builds of torch.
pins:
	sed -i.old '/^#/!d' constraints.txt && rm constraints.txt.old
	$(BIN)/pip freeze --exclude-editable | sed -E 's/\+.*//; /^(nvidia-|cuda-|triton)/d' >> constraints.txt

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint gpu

demo: .venv/installed
	@$(BIN)/python -c 'from faceaudit.cli.workflow import demo; demo()'

# Three processes on two cores, since the Slurm tests mostly wait. Hundreds of jobs would each compile the source if
# Python is told to write no bytecode.
test: .venv/installed
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# With whatever Python and torch the GPU machine has. It needs no Snakemake.
gpu:
	PYTHONPATH=src $(PYTHON) -m benchmarks --device cuda --tests

.venv/installed: .python-version pyproject.toml envs/pins.txt
	python$(file < .python-version) -m venv .venv
	$(BIN)/pip install --quiet --constraint envs/pins.txt --editable '.[dev]'
	touch $@

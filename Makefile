PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.product
	$(BIN)/toolpulse demo

test: .venv/.dev .venv-agents/.ready
	$(BIN)/pytest -n 3 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@

.venv-agents/.ready: tests/agent-requirements.txt
	$(PYTHON) -m venv .venv-agents
	.venv-agents/bin/pip install --quiet --requirement $<
	.venv-agents/bin/pip install --quiet --no-deps --editable .
	@touch $@

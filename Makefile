# Each target does its own set-up. It needs Python 3.11 or newer: `make demo PYTHON=/path/to/python` picks one.
NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name $(NEW_ENOUGH) 2>/dev/null && echo $$name && exit; done; echo python3)
FUZZ_SECONDS ?= 120
BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint docs bench faults fuzz lowest

demo: .venv/.product
	$(BIN)/toolpulse demo $(ARGS)

test: .venv/.dev .venv-agents/.ready
	@$(BIN)/python -m compileall -q toolpulse benchmarks tests/support
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 4 --dist loadfile $(ARGS)

faults: .venv/.dev
	$(BIN)/pytest -m 'long or not long' tests/faults $(ARGS)

fuzz: .venv/.dev
	@$(BIN)/python $(INSTALL) atheris
	for target in spool sse paths har transcripts; do \
		$(BIN)/python -m tests.fuzz $$target -max_total_time=$(FUZZ_SECONDS) || exit; done

bench: .venv/.dev
	@$(BIN)/python -m benchmarks $(ARGS)

docs: .venv/.dev
	$(BIN)/python -m toolpulse.config.reference > docs/settings.md
	$(BIN)/python -m toolpulse.cli.reference > docs/commands.md

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# pip is the last thing that venv makes, so a half-made environment is made again.
.venv/bin/pip .venv-agents/bin/pip: %/bin/pip:
	@$(PYTHON) $(NEW_ENOUGH) 2>/dev/null || { \
		echo "ToolPulse needs Python 3.11 or newer, but $(PYTHON) is $$($(PYTHON) --version 2>/dev/null || echo missing or too old)." >&2; \
		echo "Install a newer one, or name it: make $(MAKECMDGOALS) PYTHON=/path/to/python" >&2; exit 1; }
	@$(PYTHON) -c 'import venv, ensurepip' 2>/dev/null || { \
		echo "$(PYTHON) lacks its venv module. On Debian and Ubuntu: sudo apt-get install python3-venv" >&2; exit 1; }
	$(PYTHON) -m venv $*

.venv/.product: pyproject.toml | $(BIN)/pip
	@echo "Installing ToolPulse into .venv. The first time, this takes a minute or two."
	@$(BIN)/python $(INSTALL) --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	@echo "Installing ToolPulse and its development tools into .venv."
	@$(BIN)/python $(INSTALL) --editable '.[dev]'
	@touch $@ .venv/.product

.venv-agents/.ready: tests/agent-requirements.txt client/pyproject.toml | .venv-agents/bin/pip
	@echo "Installing the agent SDKs that the tests drive into .venv-agents."
	@.venv-agents/bin/python -m pip uninstall --quiet --yes toolpulse 2>/dev/null # it would hide the client
	@.venv-agents/bin/python $(INSTALL) --requirement $< --editable ./client
	@.venv-agents/bin/python -m pip check --quiet
	@touch $@

# The tests, with each dependency at the oldest release that pyproject.toml allows, and the rest at their newest.
lowest: .venv/.dev .venv-agents/.ready
	@$(BIN)/python $(INSTALL) uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --quiet --python .venv-lowest --resolution lowest-direct --extra fleet -r pyproject.toml
	$(BIN)/uv pip install --quiet --python .venv-lowest --editable '.[dev]'
	OPENBLAS_NUM_THREADS=1 .venv-lowest/bin/pytest -n 4 --dist loadfile $(ARGS)

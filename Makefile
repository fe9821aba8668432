VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: setup demo test lint

setup: $(READY)

# An environment of another Python is made again; one of this Python is only brought up to date.
$(READY): pyproject.toml constraints.txt .python-version
	@PYTHON=$(BIN)/python .ci/find-python >/dev/null 2>&1 && test -x $(BIN)/pip || \
		{ python="$$(.ci/find-python)" && "$$python" -m venv --clear $(VENV); }
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/beamsight demo

test: $(READY)
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

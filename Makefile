PYTHON ?= python3
TARGET ?=
BIN := .venv/bin
READY := .venv/installed

.PHONY: run test test-all lint install

run: $(READY)
	$(BIN)/snakemake $(TARGET)

test: $(READY)
	$(BIN)/pytest -n 2 --dist loadgroup -m "not slow"

test-all: $(READY)
	$(BIN)/pytest -n 2 --dist loadgroup -m "not ranks"
	$(BIN)/pytest -m ranks

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

install: $(READY)

$(READY): envs/requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("effsharp needs Python 3.11 or later. Name one with PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r envs/requirements.txt --editable .
	touch $@

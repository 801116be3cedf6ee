PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
INSTALL := $(BIN)/python -m pip install --quiet -c constraints.txt

.PHONY: book lab lint test test-all install test-site test-install test-gpu bench

book: $(READY)
	$(BIN)/tfpaper build

# Opens the chapters in JupyterLab. Clear their outputs before you commit them.
lab: $(READY)
	$(INSTALL) -e ".[lab]"
	$(BIN)/jupyter lab book

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not (processes or install or site)"

# Also the tests that start interpreters, kernels, workers and Sphinx.
test-all: lint
	$(BIN)/pytest -q -n 2 --dist worksteal

install: $(READY)

# Reads the built book in Chromium and Firefox: on PATH, or named by CHROMIUM and FIREFOX.
test-site: $(READY)
	$(BIN)/pytest -q -m site

# Installs from a wheel, a git URL and environment.yml, then verifies and builds from each.
test-install: $(READY)
	$(BIN)/pytest -q -m install

# Needs a CUDA GPU, and the data sets for its quick build. It writes _build/gpu-report.md.
test-gpu: $(READY)
	$(BIN)/python benchmarks/gpu.py

bench: $(READY)
	$(INSTALL) -e ".[bench]"
	$(BIN)/python benchmarks/steps.py
	$(BIN)/python benchmarks/tables.py
	$(BIN)/python benchmarks/commands.py

# A first install that fails leaves no .venv, so that the next try may use another PYTHON.
$(READY): pyproject.toml constraints.txt
	@test -x $(BIN)/python || $(PYTHON) -c 'import sys; sys.exit(0 if (3, 11, 5) <= \
	  sys.version_info < (3, 15) else "The pins need Python 3.11.5 to 3.14: set PYTHON to one.")'
	@echo "Installing into .venv, which takes a few minutes the first time."
	@if test -e .venv; then \
	  $(INSTALL) -e ".[dev]" || { echo "To start afresh, delete .venv." >&2; false; }; \
	else \
	  $(PYTHON) -m venv .venv && $(INSTALL) -e ".[dev]" || { rm -rf .venv; false; }; \
	fi
	touch $@

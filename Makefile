PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
INSTALL := $(BIN)/python -m pip install --quiet -c constraints.txt

.PHONY: book test install test-site test-install bench

book: $(READY)
	$(BIN)/tfpaper build

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist worksteal

install: $(READY)

# Reads the built book in Chromium, which must be on PATH or named by CHROMIUM.
test-site: $(READY)
	$(BIN)/pytest -q -m site

# Installs from a wheel, a git URL and environment.yml, and builds the book from each.
test-install: $(READY)
	$(BIN)/pytest -q -m install

bench: $(READY)
	$(INSTALL) -e ".[bench]"
	$(BIN)/python benchmarks/steps.py
	$(BIN)/python benchmarks/commands.py

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) -e ".[dev]"
	touch $@

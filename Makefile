# The first Python on the PATH that is 3.11 or newer.
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin

.PHONY: run test lint fleet bench bench-all

run: .venv/installed
	$(BIN)/warpmill run --count 100 --out data

test: .venv/installed-dev
	$(BIN)/python -m deploy.local.programs
	@# The tests start hundreds of Pythons, which may not be allowed to keep their bytecode.
	$(BIN)/python -m compileall -q warpmill models producer worker
	$(BIN)/pytest -n auto --dist worksteal $(PYTEST_ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

fleet: .venv/installed
	@exec $(BIN)/python -m deploy.local.fleet

bench: .venv/installed-dev
	$(BIN)/python -m deploy.local.programs
	for name in speed scaling capacity; do $(BIN)/python -m benchmarks.$$name || exit; done

bench-all: bench
	for name in variety outcomes mutation overloads chaos real captured derived reduction scorer; do $(BIN)/python -m benchmarks.$$name || exit; done

$(BIN)/pip:
	$(if $(PYTHON),,$(error Python 3.11 or newer is needed; name it with PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed

# The first Python on the PATH that is 3.11 or newer.
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin

OLDEST_PYTHON ?= /usr/bin/python3.11
NEWEST_PYTHON ?= python3.15
# NeMo Gym needs 3.13.14 or newer.
CLIENTS_PYTHON ?= python3.13

.PHONY: run test test-fast test-versions test-oldest test-newest test-clients lint hooks lock fleet images bench bench-all

# The tests start hundreds of Pythons, which may not be allowed to keep their bytecode. Many tests wait for a server or
# a lease, so one more process than there are cores keeps the cores busy.
define run_tests
$(1)/python -m deploy.local.programs
$(1)/python -m compileall -q warpmill models producer worker
$(1)/pytest -n $$(($$(nproc) + 1)) --dist worksteal $(PYTEST_ARGS)
endef

run: .venv/installed
	$(BIN)/warpmill run --count 100 --out data

test: .venv/installed-dev
	$(call run_tests,$(BIN))

test-fast: .venv/installed-dev
	$(BIN)/pytest -m fast -n auto --dist loadfile $(PYTEST_ARGS)

test-versions: test-oldest test-newest

# With the lowest version that pyproject.toml allows of each dependency, and so with the oldest Warp.
test-oldest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(OLDEST_PYTHON) .venv/oldest
	$(BIN)/uv pip compile --quiet --python .venv/oldest --resolution lowest-direct --extra tokens --no-deps \
		pyproject.toml > .venv/oldest/lowest.txt
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/oldest --constraints .venv/oldest/lowest.txt --editable '.[dev]'
	$(call run_tests,.venv/oldest/bin)

test-newest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(NEWEST_PYTHON) .venv/newest
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/newest --editable '.[dev]'
	$(call run_tests,.venv/newest/bin)

# `warpmill serve` against OpenEnv's and NeMo Gym's own clients, which are too large to install for every test run.
test-clients: .venv/installed-dev $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(CLIENTS_PYTHON) .venv/clients
	$(BIN)/uv pip install --quiet --python .venv/clients openenv nemo-gym
	CLIENTS_PYTHON=.venv/clients/bin/python $(BIN)/pytest tests/scoring/test_server.py -k own_client

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

hooks: .venv/installed-dev
	$(BIN)/pre-commit install

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-annotate --no-emit-package warpmill \
		--custom-compile-command 'make lock' --output-file requirements.lock $(LOCK_ARGS) pyproject.toml

fleet: .venv/installed
	@exec $(BIN)/python -m deploy.local.fleet

images:
	$(or $(PYTHON),python3) -m deploy.images $(if $(ENGINE),--engine $(ENGINE)) $(if $(STAND_IN),--stand-in)

bench: .venv/installed-dev
	$(BIN)/python -m deploy.local.programs
	for name in speed scaling capacity; do $(BIN)/python -m benchmarks.$$name || exit; done

# All that only a real card can show, in under ten minutes. Without Postgres and Redis, only the fleet's test fails.
.PHONY: card
card: .venv/installed-dev
	-$(BIN)/python -m deploy.local.programs
	$(BIN)/python -m compileall -q warpmill models producer worker
	$(BIN)/python -m benchmarks.on_card $(CARD_ARGS)

bench-all: bench
	for name in variety held_out outcomes launches mutation overloads chaos real captured derived reduction scorer; do $(BIN)/python -m benchmarks.$$name || exit; done

$(BIN)/pip:
	$(if $(PYTHON),,$(error Python 3.11 or newer is needed; name it with PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --constraint requirements.lock --editable '.[dev]'
	@# On every core, where pip would use one. Like pip, it passes over files that are not valid Python.
	$(BIN)/python -m compileall -qq -j 0 .venv/lib || true
	touch $@ .venv/installed

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: serve test lint bench soak

serve: $(VENV)/.serve
	$(BIN)/wheelgate serve $(ARGS)

test: $(VENV)/.test
	$(BIN)/pytest -n 3 -m "not services" $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.test
	$(BIN)/python -m benchmarks $(ARGS)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.width)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.neighbours)

soak: $(VENV)/.soak
	unshare --map-root-user --mount $(BIN)/python -m tests.stress.soak.single
	$(BIN)/python -m tests.stress.soak.deployed $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.serve: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

$(VENV)/.test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[test]'
	@touch $@

$(VENV)/.soak: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[test,postgres,s3,redis]'
	@touch $@

$(VENV)/.lint: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[test,lint]'
	@touch $@

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-wide lint

demo: $(VENV)/.base
	$(BIN)/samebits run examples/grover.qasm --device cpu

# Examples in the docs call mpiexec, which the environment brings.
PYTEST = PATH="$$(cd $(BIN) && pwd):$$PATH" $(BIN)/pytest -n auto --dist worksteal

test: $(VENV)/.dev
	$(PYTEST) -m "not slow and not wide"

test-wide: $(VENV)/.dev
	$(PYTEST) -m "not slow and wide"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

# NVIDIA's wheels exist only for Linux. They let the tests compile for a card without having one.
$(VENV)/.dev: $(VENV)/.base
	$(BIN)/pip install --quiet --editable ".[dev$(if $(filter Linux,$(shell uname)),$(COMMA)cuda)]"
	touch $@

COMMA := ,

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check

.PHONY: demo test lint

demo: $(VENV)/has-hgn
	test -d demo/capture || { rm -rf demo/unfinished; $(BIN)/hgn synth demo/unfinished && mv demo/unfinished demo/capture; }
	$(BIN)/hgn convert demo/capture -o demo/store
	$(BIN)/hgn split demo/store
	$(BIN)/hgn verify demo/store --source demo/capture
	$(BIN)/hgn info demo/store
	$(BIN)/python examples/read_batch.py demo/store
	$(BIN)/hgn view demo/store -o demo/sheet.png

test: $(VENV)/has-dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: $(VENV)/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-hgn: pyproject.toml | $(BIN)/python
	$(PIP) --editable .
	touch $@

# Tests need no GPU, and a CUDA build of PyTorch takes gigabytes.
$(VENV)/has-dev: pyproject.toml | $(BIN)/python
	$(PIP) torch==2.16.0+cpu 2>/dev/null || echo "pip found no CPU build of PyTorch; taking its default one."
	$(PIP) --editable '.[dev]'
	touch $@ $(VENV)/has-hgn

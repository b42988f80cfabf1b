PYTHON ?= python3
EXTRAS ?= dev
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed-$(EXTRAS)

.PHONY: demo test test-all test-oldest lint install

demo: install
	$(BIN)/boaw demo

test: install
	$(BIN)/pytest -n auto --dist loadgroup $(ARGS)

# Also the tests that start servers, kill processes and read real corpora.
test-all:
	$(MAKE) test ARGS='-m "" $(ARGS)'

# The default tests, with every dependency at its lower bound. Use Python 3.11, the oldest too.
test-oldest:
	mkdir -p .venv-oldest
	$(PYTHON) .ci/lower_bounds.py > .venv-oldest/bounds.txt
	$(MAKE) test VENV=.venv-oldest PIP_ARGS='--constraint .venv-oldest/bounds.txt'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(PIP_ARGS) --editable ".[$(EXTRAS)]"
	touch $@

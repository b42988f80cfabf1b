EXTRAS ?= dev
VENV ?= .venv
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := $(VENV)/Scripts
EXE := .exe
else
PYTHON ?= python3
BIN := $(VENV)/bin
endif
INSTALLED := $(VENV)/.installed-$(EXTRAS)

# The tests start many processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-oldest lint install

demo: install
	$(BIN)/boaw demo

test: install
	$(BIN)/pytest -n auto --dist loadgroup --no-loadscope-reorder $(ARGS)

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

$(BIN)/python$(EXE):
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 15) else "Python 3.11 to 3.14 is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml | $(BIN)/python$(EXE)
	$(BIN)/python -m pip install --quiet $(PIP_ARGS) --editable ".[$(EXTRAS)]"
	touch $@

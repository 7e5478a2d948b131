PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
# A file's tests share their studies, so each file stays in one process.
PYTEST := $(BIN)/python -m pytest -q -n logical --maxprocesses 6 --dist loadfile --no-loadscope-reorder
# The tests start many processes, which would each compile the same modules.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-slow check bench

install: $(READY)

# torch goes first and by its exact version, so that pip takes a local build where there is one.
$(READY): pyproject.toml constraints.txt $(wildcard setup.py trainers/engines/*.c trainers/engines/*.h)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $$(grep '^torch==' constraints.txt)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/trueshift run example=watch

test: $(READY)
	$(PYTEST) -m 'not slow'

test-slow: $(READY)
	$(PYTEST) -m slow -rs

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

bench: $(READY)
	for name in training memory trials store; do $(BIN)/python benchmarks/$$name.py || exit 1; done

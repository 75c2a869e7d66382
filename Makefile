BIN := .venv/bin
UV := $(or $(shell command -v uv),.tools/bin/uv)

# An installed Python comes first; uv downloads one only when there is none. pyenv's shims
# can be on PATH without working, so each candidate has to run.
CANDIDATES = python3.12 python3.13 python3 \
	$(wildcard $(shell pyenv root 2>/dev/null)/versions/3.1[23]*/bin/python)
PYTHON ?= $(or $(shell for python in $(CANDIDATES); do \
	$$python -c 'import sys; assert sys.version_info >= (3, 12); print(sys.executable)' \
	2>/dev/null && break; done),3.12)

.PHONY: install demo test test-slow test-all lint bench constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt | $(UV)
	test -x $(BIN)/python || $(UV) venv --seed --python "$(PYTHON)" .venv
	$(UV) pip install --python $(BIN)/python --compile-bytecode -c constraints.txt -e ".[dev]"
	touch $@

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

demo: install
	$(BIN)/python -m launch +exp=so101_reach

test: install
	$(BIN)/python -m pytest -m "not slow" --numprocesses 2 --dist loadfile

# In one process: some of these run in real time, and need the cores.
test-slow: install
	$(BIN)/python -m pytest -m slow

test-all: test test-slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install .venv-peers/installed
	$(BIN)/python -m benchmarks.speed .venv-peers/bin/python

.venv-peers/installed: .venv/installed
	test -x .venv-peers/bin/python || $(UV) venv --python $(BIN)/python .venv-peers
	$(UV) pip install --python .venv-peers/bin/python --compile-bytecode -c constraints.txt \
		-e . envpool rsl-rl-lib sbx-rl
	touch $@

constraints: | $(UV)
	$(UV) pip compile --quiet --universal --python "$(PYTHON)" --extra dev --no-header \
		--no-annotate pyproject.toml -o constraints.txt

PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint bench drills setup lock check-deploy

demo: $(INSTALLED)
	@$(BIN)/consdb-pipelines demo $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadgroup $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

drills: $(INSTALLED)
	$(BIN)/python -m drills $(ARGS)

setup: $(INSTALLED)

# Needs uv. The results hold names and versions only, and the second only what the other extras add.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml -o requirements.lock
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml -c requirements.lock | grep -vxFf requirements.lock > deploy/requirements.lock

check-deploy: $(INSTALLED)
	$(BIN)/pip install --quiet --no-deps -r deploy/requirements.lock
	$(BIN)/pytest deploy/checks $(ARGS)

$(INSTALLED): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11 ...")'
	@echo "Installing into .venv, which takes a minute or two the first time."
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --no-compile -r requirements.lock -e .
	@# On every core, where pip would use one. Some packages ship files that are not meant to compile.
	@$(BIN)/python -W ignore -m compileall -qq -j 0 .venv/lib consdb_pipelines || true
	@touch $@

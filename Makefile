# MindSpore has no build for Python 3.13, so an older one is preferred where there is a choice.
PYTHON ?= $(shell for name in python3 python3.12 python3.11 python3.10 python3.9; do \
	$$name -c 'import sys; sys.exit(not (3, 9) <= sys.version_info < (3, 13))' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
BIOME := @biomejs/biome@2.6.11
BENCHMARKS ?= recording kills staging fake query report

.PHONY: demo test test-quick lint bench

demo: .venv/installed
	$(BIN)/lineage train --train_url demo --epoch_size 2
	test -d demo/fake_1 || $(BIN)/lineage fake demo --runs 8 --seed 1 --prefix fake_
	$(BIN)/lineage ls demo --sort -metrics.Accuracy \
		--columns run,status,network,optimizer,learning_rate,epoch,metrics.Accuracy
	@echo "See them in MindInsight:  $(BIN)/lineage view demo"
	@echo "Or in one HTML file:      $(BIN)/lineage report demo"

test: .venv/installed
	$(BIN)/pytest -n 2 --dist loadfile

test-quick: .venv/installed
	$(BIN)/pytest -n 2 --dist loadfile -m "not mindspore and not system"

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes $(BIOME) ci --error-on-warnings

bench: .venv/installed .venv-peers/installed
	@status=0; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || status=1; done; exit $$status

.venv/installed: setup.cfg
	@test -n "$(PYTHON)" || { echo "MindSpore needs Python 3.9 to 3.12: install one, or give PYTHON=<its path>"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --editable ".[dev]" --quiet
	touch $@

.venv-peers/installed:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet mlflow awscli
	touch $@

# MindSpore has no build for Python 3.13, so an older one is preferred where there is a choice.
PYTHON ?= $(shell for name in python3 python3.12 python3.11 python3.10 python3.9; do \
	$$name -c 'import sys; sys.exit(not (3, 9) <= sys.version_info < (3, 13))' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
BIOME := @biomejs/biome@2.6.11
BENCHMARKS ?= recording sinking autolog files snapshot resources kills resumes staging fake query graph report
export PATH := $(PATH):$(CURDIR)/.venv-tools/s3/bin
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test test-quick lint bench tools

demo: .venv/installed
	$(BIN)/lineage train --train_url demo --epoch_size 2
	test -d demo/fake_1 || $(BIN)/lineage fake demo --runs 8 --seed 1 --prefix fake_
	$(BIN)/lineage ls demo --sort -metrics.Accuracy \
		--columns run,status,network,optimizer,learning_rate,epoch,metrics.Accuracy
	@echo "See them in MindInsight:  $(BIN)/lineage view demo"
	@echo "Or in one HTML file:      $(BIN)/lineage report demo"

test: tools
	@$(BIN)/pytest -n 2 --max-worker-restart 0 --dist loadfile --no-loadscope-reorder $(TESTS); status=$$?; cat .venv-tools/missing.txt; exit $$status

test-quick: .venv/installed
	$(BIN)/pytest -n 2 --max-worker-restart 0 --dist loadfile --no-loadscope-reorder -m "not mindspore and not system and not slow"

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/write_reference.py --check
	npx --yes $(BIOME) ci --error-on-warnings

docs: .venv/installed
	$(BIN)/python scripts/write_reference.py

# The peers are compiled first, so that none of them is timed doing that.
bench: tools
	@.venv-peers/bin/pip install --quiet roar-cli==0.4.7
	@$(BIN)/python -m compileall -qq -j 0 .venv-peers || true
	@status=0; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || status=1; done; exit $$status

tools: .venv/installed
	@scripts/set_up_tests.sh

.venv/installed: setup.cfg
	@test -n "$(PYTHON)" || { echo "MindSpore needs Python 3.9 to 3.12: install one, or give PYTHON=<its path>"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --editable ".[dev]" --quiet
	touch $@

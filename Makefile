# Every target does its own set-up, inside the checkout. It needs Python 3.11+, Node and make.

PYTHON ?= python3
BIN := .venv/bin
PYTHON_READY := .venv/.installed
NODE_READY := node_modules/.installed
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
# Three workers keep two cores busy, as the one with the servers often waits.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder

export PATH := $(CURDIR)/$(BIN):$(CURDIR)/node_modules/.bin:$(PATH)
export UV_PYTHON_DOWNLOADS := never
# Container images often set this, and each process would then compile its libraries afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help setup test test-all test-slow lint test-fast demo incidents bench soak verify-aws lock clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-10s %s\n", $$1, $$2}' Makefile

setup: $(PYTHON_READY) $(NODE_READY) ## Install the Python and Node tools

test: lint $(NODE_READY) ## Run every check and all but the slow tests (ARGS go to pytest)
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: setup ## Test lifecycles, old versions and installation (ARGS go to pytest)
	$(PYTEST) -m slow $(ARGS)

test-all: ## Run `make test` with coverage, which slows it, then `make test-slow`
	@$(MAKE) --no-print-directory test ARGS=--cov
	@$(MAKE) --no-print-directory test-slow

lint: $(PYTHON_READY) ## Check style, types and import rules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-fast: $(PYTHON_READY) ## Run the unit tests only (ARGS go to pytest)
	$(BIN)/pytest --numprocesses auto -m 'not slow' tests/unit $(ARGS)

demo: setup ## Show dagbell on an emulated AWS and a real Airflow (ARGS go to the demo)
	@PYTHONPATH=dev $(BIN)/python -m demo $(ARGS)

incidents: setup ## Simulate incidents, see which alarms ring, and draw the dashboards (try ARGS=--help)
	@PYTHONPATH=dev $(BIN)/python -m incidents $(ARGS)

bench: setup ## Measure dagbell against its peers (ARGS name measures; try ARGS=--help)
	@PYTHONPATH=dev $(BIN)/python -m bench $(ARGS)

soak: setup ## Count lost and doubled events under faults (try ARGS=--help)
	@PYTHONPATH=dev $(BIN)/python -m soak $(ARGS)

verify-aws: setup ## Check a throw-away stack in your AWS account, after asking (try ARGS=--help)
	@PYTHONPATH=dev $(BIN)/python -m verify_aws $(ARGS)

lock: $(PYTHON_READY) ## Refresh the pinned Python sets (ARGS=--upgrade moves the pins)
	$(COMPILE) $(ARGS) pyproject.toml --extra cdk -o requirements.txt
	echo '-e .[cdk]' >> requirements.txt
	$(COMPILE) $(ARGS) pyproject.toml --extra cdk --group dev -o requirements-dev.txt
	echo 'google-cloud-spanner' | $(BIN)/uv pip compile --quiet --no-header --no-annotate $(ARGS) - \
	  --python-version 3.14 --python-platform aarch64-manylinux_2_34 \
	  -o infra/dagbell_cdk/bundling/spanner-requirements.txt
	grep '^sqlglot==' requirements-dev.txt > infra/dagbell_cdk/bundling/sql-parser-requirements.txt
	for wanted in dev/rig/environments/*.in; do \
	  $(COMPILE) $(ARGS) $$wanted -o $${wanted%.in}.txt || exit 1; \
	done

clean: ## Remove everything that the other targets made
	rm -rf .venv .rig node_modules cdk.out dist .hypothesis .coverage* .*_cache
	find . -name __pycache__ -type d -prune -exec rm -rf {} +

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	  { echo 'Python 3.11 or newer is needed. Name one: make PYTHON=python3.12 ...' >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check $$(grep '^uv==' requirements-dev.txt)

$(PYTHON_READY): pyproject.toml requirements.txt requirements-dev.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python -r requirements.txt -r requirements-dev.txt
	@touch $@

$(NODE_READY): package.json package-lock.json
	@command -v npm > /dev/null || { echo 'Node 20 or newer is needed, with npm.' >&2; exit 1; }
	npm ci --no-audit --no-fund --no-update-notifier
	@touch $@

# make try    the playground; ARGS are passed to `aval try`, as in ARGS="--port 8000"
# make test   the tests; ARGS are passed to pytest
# make test-quick        rules and whole conversations, in one process
# make test-without-docker   those, and all others that need no container
# make test-postgresql   the conversations and end-to-end tests again, on PostgreSQL
# make test-faults       every injected fault, with 200 kills; AVAL_KILLS and AVAL_SEED change those
# make test-compose      deploy/compose.yaml, built and run
# make bench  speed and memory beside their baselines; ARGS name single rows
# make lint   style, types and import rules

PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder
QUICK := tests/conversations tests/intake tests/risk tests/unit
# The tests start the bot many times, also where Python is told to keep no bytecode.
COMPILE := $(BIN)/python -m compileall -q bot handlers runners storage

.PHONY: try test test-quick test-without-docker test-postgresql test-faults test-compose lint images bench

try: $(INSTALLED)
	@exec $(BIN)/python scripts/playground.py $(ARGS)

test: $(INSTALLED)
	@if docker version >/dev/null 2>&1; then $(BIN)/python -m bot.images; \
	else echo "No Docker engine answers, so the tests that need one cannot run."; fi
	@$(COMPILE)
	$(PYTEST) -n 3 $(ARGS)

test-quick: $(INSTALLED)
	@$(COMPILE)
	$(PYTEST) -n 3 $(QUICK) $(ARGS)

test-without-docker: $(INSTALLED)
	@$(COMPILE)
	$(PYTEST) -n 2 -m "not docker and not faults" $(ARGS)

test-postgresql:
	AVAL_TEST_DATABASE=postgresql $(MAKE) test ARGS="tests/conversations tests/e2e $(ARGS)"

test-faults: images
	$(BIN)/pytest tests/faults -m "" -rsfEP --show-capture=stdout $(ARGS)

test-compose: images
	$(BIN)/pytest tests/deploy/compose.py $(ARGS)

bench: images
	@$(BIN)/python -m benchmarks.speed $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

images: $(INSTALLED)
	@$(BIN)/python -m bot.images

$(INSTALLED): pyproject.toml constraints.txt
	@PYTHON="$(PYTHON)" scripts/make-venv
	@touch $@

PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
CHANGE := fix-slack-channel-coverage-highwater

.PHONY: demo demo-web test test-slow lint replay soak bench spec repair-dry-run
.PHONY: postgres chromium slackdump seaweedfs compiled

demo: $(READY)
	@$(BIN)/python -m scripts.demo

demo-web: $(READY)
	@$(BIN)/python -m scripts.demo_web $(if $(PORT),--port $(PORT))

# A file's tests share a worker, so that what they have in common is built once.
test: MARKED := not slow
test-slow: MARKED := slow
test test-slow: compiled postgres chromium seaweedfs
	@$(BIN)/python -m scripts.slackdump --if-possible
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder -m "$(MARKED)"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

replay: $(READY)
	@$(BIN)/python -m scripts.replay

soak: $(READY)
	SOAK_EXAMPLES=$(or $(EXAMPLES),5000) $(BIN)/pytest -q --timeout 0 tests/model -k "promises_hold or means_complete"

bench: compiled postgres
	@$(BIN)/python -m benchmarks $(SIZES)

spec:
	OPENSPEC_TELEMETRY=0 DO_NOT_TRACK=1 npx --yes @fission-ai/openspec@1.13.2 validate $(CHANGE) --strict

# A live database needs no server here.
repair-dry-run: $(READY) $(if $(SNAPSHOT),postgres,$(if $(PDPP_DATABASE_URL),,postgres))
	@$(BIN)/python -m scripts.repair_dry_run

# As an installed Highwater is. With PYTHONDONTWRITEBYTECODE set, every process would do it anew.
compiled: $(READY)
	@$(BIN)/python -m compileall -q protocol slackmodel connector runner repair highwater fixtures

postgres: $(READY)
	@$(BIN)/python -m scripts.postgres

chromium: $(READY)
	@$(BIN)/python -m scripts.chromium

seaweedfs: $(READY)
	@$(BIN)/python -m scripts.seaweedfs

slackdump: $(READY)
	@$(BIN)/python -m scripts.slackdump

$(READY): pyproject.toml constraints.txt
	@echo "Installing into .venv …"
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@touch $@

PYTHON ?= $(firstword $(foreach name,python3 python3.13 python3.12 python3.11,$(shell \
	$(name) -c 'import sys; sys.version_info >= (3, 11) and print(sys.executable)' 2>/dev/null)) python3)
BIN := .venv/bin

.PHONY: reference screenshot install demo test test-slow chaos lint

install: .venv/installed

.venv/installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || \
		{ echo "Proofherd needs Python 3.11 or newer. Install it, or name it: make PYTHON=/path/to/python"; exit 2; }
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "Installing into .venv; the first time takes a minute or two."
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check -r requirements.txt -e .
	@touch $@

demo: install
	@$(BIN)/proofherd demo $(if $(PORT),--port $(PORT))

reference: install
	$(BIN)/python docs/policy_reference.py

screenshot: install
	$(BIN)/python docs/screenshot.py

# Many tests start Proofherd afresh, which is far quicker from bytecode.
test: install
	@$(BIN)/python -m compileall -q proofherd vast curio fleet agent sim worker
	$(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)

test-slow: install
	$(BIN)/pytest -m slow -n auto --maxprocesses 8 --dist worksteal $(ARGS)

chaos: install
	$(BIN)/pytest tests/chaos -m '' -n auto --maxprocesses 8 --dist worksteal $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	DJANGO_SETTINGS_MODULE=tests.settings $(BIN)/python manage.py makemigrations --check --dry-run

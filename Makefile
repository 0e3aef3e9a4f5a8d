PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 8 --dist worksteal
PACKAGES := common extract models eval pipeline

.PHONY: install demo docs test test-all lint

install: $(VENV)/.installed

$(VENV)/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -r requirements.txt -e ".[dev]"
	touch $@

demo: install
	$(BIN)/pipeline demo demo
	$(BIN)/pipeline run --config demo/pipeline.yaml --from raw_videos
	$(BIN)/pipeline caption demo/new_videos --model demo/artifacts/04_train/model --out demo/new_captions
	@echo "What really happens in them:"
	@cat demo/new_videos/truth.txt

# The reference pages for commands and settings, and pipeline.yaml.
docs: install
	$(BIN)/python docs/generate.py

test: install
	$(PYTEST) -m "not slow"

# The rest, so that the two together run each test once.
test-all: install
	$(PYTEST) -m slow

# mypy and import-linter can't follow setuptools' package-dir, so they read the namespace through links.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .mypy_path/videoprose
	for package in $(PACKAGES); do ln -sfn ../../$$package .mypy_path/videoprose/$$package; done
	MYPYPATH=.mypy_path $(BIN)/mypy -p videoprose
	PYTHONPATH=.mypy_path $(BIN)/lint-imports

PYTHON ?= python3
BIN := .venv/bin
DEMO := runs/demo

.PHONY: demo test lint gpu-check

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: .venv/installed
	$(BIN)/keras-poe train --experiment=rendered_eyes --model_dir=$(DEMO)
	$(BIN)/python examples/sample_face.py $(DEMO)/frames
	$(BIN)/keras-poe gaze --model_dir=$(DEMO) --data=$(DEMO)/frames/frames.csv \
		--output=$(DEMO)/gaze.csv

test: .venv/installed
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

gpu-check: .venv/installed
	$(BIN)/python -m benchmarks.gpu_check

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

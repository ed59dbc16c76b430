PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint suite test-newest

demo: .venv/.base
	$(BIN)/isp run --pipeline hybridevs.yaml examples/raw.dng
	@echo "Wrote raw.png"

test: lint suite

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

suite: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal --durations 15

# A quick subset, on the newest Python that all our dependencies have wheels for and with their
# newest releases. It compiles few kernels. Name a Python, or micromamba fetches conda-forge's.
NEWEST := build/newest
NEWEST_PYTHON ?= $(NEWEST)/python/bin/python

# After the other install, since both write the package's metadata.
test-newest: | .venv/.dev $(NEWEST_PYTHON)
	$(NEWEST_PYTHON) -m venv --clear $(NEWEST)/venv
	$(NEWEST)/venv/bin/pip install -q --no-compile -e '.[events,fits,video]' \
		hypothesis pytest scikit-image tifffile
	OMP_NUM_THREADS=1 $(NEWEST)/venv/bin/pytest -q -p no:cacheprovider @tests/newest.txt

$(NEWEST)/python/bin/python:
	micromamba create -q -y -p $(abspath $(NEWEST)/python) -c conda-forge python=3.14

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.base: setup.cfg | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: setup.cfg constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q --no-compile -c constraints.txt -e '.[dask,dev,events,fits,gpu,train,video]'
	touch $@ .venv/.base

include arm.mk
include hosts.mk

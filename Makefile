PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# The R peers come from conda-forge if micromamba is at hand; otherwise from the R on the PATH.
R_ENV ?= build/r
ifneq ($(shell command -v micromamba),)
RSCRIPT ?= micromamba run -p $(abspath $(R_ENV)) Rscript
R_PEERS = $(R_ENV)
endif
RSCRIPT ?= Rscript

.PHONY: demo test lint benchmark coverage

demo: $(VENV)/.jirt
	$(BIN)/python examples/lsat7.py
	$(BIN)/python examples/longitudinal.py

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

benchmark: $(VENV)/.benchmark $(R_PEERS)
	$(BIN)/python -m benchmarks --rscript "$(RSCRIPT)" $(WORKLOADS)

coverage: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks.coverage

$(VENV)/.jirt: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.benchmark: $(VENV)/.%: $(VENV)/.jirt
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

$(R_ENV):
	micromamba create --quiet --yes -p $(abspath $@) -c conda-forge r-base r-tmb r-mirt r-jsonlite cmdstan cxx-compiler make

PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# R and CmdStan come from conda-forge if micromamba is at hand; otherwise from the PATH and CMDSTAN.
PEER_ENV ?= build/peers
ifneq ($(shell command -v micromamba),)
WITHIN ?= micromamba run -p $(abspath $(PEER_ENV))
PEERS = $(PEER_ENV)
endif

.PHONY: demo test lint benchmark families reuse coverage recovery calibration checks faults scale pictures

demo: $(VENV)/.jirt
	$(BIN)/python examples/lsat7.py
	$(BIN)/python examples/longitudinal.py

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

benchmark: $(VENV)/.benchmark $(PEERS)
	$(BIN)/python -m benchmarks --within "$(WITHIN)" $(WORKLOADS)

families: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks.families

reuse: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks.reuse

coverage: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks.coverage

recovery: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks.recovery

calibration: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks.calibration

checks: $(VENV)/.benchmark $(PEERS)
	$(BIN)/python -m benchmarks.checks $(WITHIN)

faults: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks.faults

scale: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks.scale

pictures: $(VENV)/.jirt
	$(BIN)/python docs/pictures/make.py

$(VENV)/.jirt: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.benchmark: $(VENV)/.%: $(VENV)/.jirt
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

$(PEER_ENV):
	micromamba create --quiet --yes -p $(abspath $@) -c conda-forge r-base r-tmb r-mirt r-gparotation r-lme4 r-jsonlite cmdstan cxx-compiler make

PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin
VENV := .venv/created-$(PYTHON_VERSION)
INSTALLED := .venv/installed
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
UV := $(BIN)/uv --quiet
UV_INSTALL := $(UV) pip install --python $(BIN)/python --compile-bytecode -r envs/requirements.txt
UV_COMPILE := $(UV) pip compile --universal --python-version $(PYTHON_VERSION) --no-header --no-annotate

export PATH := $(CURDIR)/$(BIN):$(PATH)
# Without bytecode, every job compiles its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: all paper install install-test lint test test-deployment validate-simulation container pins docs

all: install
	$(BIN)/snakemake --cores all

paper: install
	$(BIN)/snakemake --cores all --configfile config/paper.yaml

install: $(INSTALLED) $(if $(CONDA),.venv/slim-tried)

install-test: install .venv/installed-test

# --clear replaces an environment of another Python version.
$(VENV):
	@python=$$(PYTHON="$(PYTHON)" sh envs/find_python.sh) && "$$python" -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv==0.14.1
	touch $@

$(INSTALLED): $(VENV) pyproject.toml envs/requirements.txt
	$(UV_INSTALL) -e .
	touch $@

# Separate, since scikit-allel has no wheel and takes minutes to compile.
.venv/installed-test: $(INSTALLED) envs/requirements-test.txt
	$(UV_INSTALL) -r envs/requirements-test.txt
	touch $@

# Only the `slim` engine needs SLiM, so the rest goes on without it.
.venv/slim-tried: envs/slim.yaml | $(INSTALLED)
	rm -rf .venv/slim $(BIN)/slim
	$(CONDA) env create --quiet --yes --prefix "$(CURDIR)/.venv/slim" --file envs/slim.yaml \
		&& ln -s ../slim/bin/slim $(BIN)/slim \
		|| echo "SLiM could not be installed. To try again, remove $@."
	touch $@

lint: install-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/snakemake --lint

test: lint
	$(BIN)/pytest -n auto --dist loadfile

test-deployment: install-test
	$(BIN)/pytest -m deployment -rs

# SLiM against the coalescent engine: about 15 CPU-minutes.
validate-simulation: install-test
	$(BIN)/python benchmarks/validate_simulation.py

container: install
	rm -rf dist
	$(UV) build --wheel
	apptainer build --force srsflow.sif envs/srsflow.def

# The conda environment repeats the pins, since Snakemake copies its file away from requirements.txt.
pins: $(VENV)
	$(UV_COMPILE) pyproject.toml --upgrade --output-file envs/requirements.txt
	$(UV_COMPILE) --group test --upgrade --constraints envs/requirements.txt --output-file .venv/test-pins.txt
	awk 'NR == FNR { runtime[$$1]; next } !($$1 in runtime)' envs/requirements.txt .venv/test-pins.txt \
		> envs/requirements-test.txt
	sed '/^  - pip:$$/q' envs/srsflow.yaml > envs/srsflow.yaml.new
	sed 's/^/      - /' envs/requirements.txt >> envs/srsflow.yaml.new
	mv envs/srsflow.yaml.new envs/srsflow.yaml

docs: install
	$(BIN)/python -m srsflow.workflow.reference
	$(BIN)/snakemake --rulegraph dot | tred | dot -Tsvg > docs/rules.svg

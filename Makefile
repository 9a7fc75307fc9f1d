# `make` builds, `make test` tests and `make demo` times ResNet-50's layers. See README.md.
ENVIRONMENT := $(CURDIR)/.deps/env
LINTERS := $(CURDIR)/.deps/linters
export PATH := $(PATH):$(ENVIRONMENT)/bin
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
KEIRIN := build/bin/keirin
CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)
FILES = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
CXX_FILES = $(call FILES,'*.cpp' '*.hpp' '*.h')
PYTHON_FILES = $(call FILES,'*.py')

.PHONY: all demo test test-benchdnn bench lint format clean

all: build/CMakeCache.txt
	cmake --build --preset release --parallel $(JOBS)

# Without a conda, CMake uses installed packages or downloads them.
$(ENVIRONMENT)/conda-meta/history: environment.yml
	$(if $(CONDA),rm -rf $(ENVIRONMENT) && $(CONDA) env create --yes --quiet --prefix $(ENVIRONMENT) --file $<)

build/CMakeCache.txt: | $(ENVIRONMENT)/conda-meta/history
	@for tool in cmake $(CXX); do \
	  command -v $$tool >/dev/null || { echo "Keirin needs $$tool, which is not on the PATH" >&2; exit 1; }; \
	done
	cmake --preset release $$(command -v ninja >/dev/null && echo -G Ninja) \
	  $$(command -v ccache | sed 's/^/-DCMAKE_CXX_COMPILER_LAUNCHER=/') $(CMAKE_OPTIONS) \
	  || { rm -f $@; exit 1; }

demo: build/CMakeCache.txt
	cmake --build --preset release --parallel $(JOBS) --target keirin_cli
	$(KEIRIN) bench --conv $(DEMO) --alg=auto --stag=axb --dtag=axb --batch=workloads/resnet50
	$(KEIRIN) bench --pool $(DEMO) --tag=axb --batch=workloads/resnet50_pools
DEMO := --mode=P --max-ms-per-prb=300 --versus=onednn --dir=FWD_I --mb=1

test: all
	ctest --preset release --parallel $(JOBS)

bench: build/CMakeCache.txt
	cmake --build --preset release --parallel $(JOBS) --target keirin_cli keirin_peaks
	python3 bench/run.py $(BENCH_OPTIONS)

$(LINTERS)/bin/ruff:
	python3 -m venv $(LINTERS)
	$(LINTERS)/bin/pip install --quiet clang-format==14.0.6 ruff==0.14.* mypy==1.18.*

lint: build/CMakeCache.txt $(LINTERS)/bin/ruff
	$(LINTERS)/bin/clang-format --dry-run --Werror $(CXX_FILES)
	$(LINTERS)/bin/ruff check $(PYTHON_FILES)
	$(LINTERS)/bin/ruff format --check $(PYTHON_FILES)
	$(LINTERS)/bin/mypy --strict $(filter-out tests/%,$(PYTHON_FILES))

format: $(LINTERS)/bin/ruff
	$(LINTERS)/bin/clang-format -i $(CXX_FILES)
	$(LINTERS)/bin/ruff format $(PYTHON_FILES)

clean:
	rm -rf build

# `make` builds, `make test` tests and `make demo` times ResNet-50's layers. See README.md.
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
BUILD := cmake --build --preset release --parallel $(JOBS)
KEIRIN := build/bin/keirin
DEMO := --mode=P --max-ms-per-prb=300 --perf-template=none --versus=onednn --dir=FWD_I --mb=1

CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)
LIBRARIES := .deps/env/conda-meta/history
LINTERS := .deps/linters/conda-meta/history
LINT := .deps/linters/bin
PYTHON_PACKAGES := .deps/python/requirements.txt
PYTHON := .deps/python/bin/python
export PATH := $(PATH):$(CURDIR)/.deps/env/bin
# Lets the wheel's build reuse the objects of the main one.
export CCACHE_BASEDIR ?= $(CURDIR)
# Lets ccache cache what is compiled with a precompiled header.
export CCACHE_SLOPPINESS ?= pch_defines,time_macros

files = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
CXX_FILES = $(call files,'*.cpp' '*.hpp' '*.h')
PYTHON_FILES = $(call files,'*.py')

require = for tool in $(1); do command -v $$tool >/dev/null || \
  { echo "Keirin needs $$tool, which is not on the PATH" >&2; exit 1; }; done

# Makes .deps/$(1) anew from the rule's first prerequisite, or leaves nothing there.
create_environment = rm -rf .deps/$(1) && \
  { $(CONDA) env create --yes --quiet --prefix "$(CURDIR)/.deps/$(1)" --file $< || \
    { rm -rf .deps/$(1); false; }; }

.PHONY: test-wheel stubs
.PHONY: all demo test test-benchdnn bench lint format clean

all: build/CMakeCache.txt
	$(BUILD)

demo: build/CMakeCache.txt
	$(BUILD) --target keirin_cli
	$(KEIRIN) bench --conv $(DEMO) --alg=auto --stag=axb --dtag=axb --batch=workloads/resnet50
	$(KEIRIN) bench --pool $(DEMO) --tag=axb --batch=workloads/resnet50_pools

test: all
	ctest --preset release --parallel $(JOBS)

test-wheel: all
	bash tests/python/wheel.sh $(PYTHON) build

stubs: build/CMakeCache.txt
	$(BUILD) --target keirin_stubs

test-benchdnn: build/CMakeCache.txt
	$(BUILD) --target keirin_cli
	sh tests/cli/benchdnn_suites.sh $(KEIRIN) ../shared/benchdnn all

bench: build/CMakeCache.txt
	@$(call require,python3)
	$(BUILD) --target keirin_cli keirin_peaks
	python3 bench/run.py $(BENCH_OPTIONS)

lint: $(LINTERS) | $(LIBRARIES)
	@$(call require,git cmake $${CXX:-c++})
	@$(LINT)/clang-format --dry-run --Werror $(CXX_FILES)
	$(LINT)/ruff check $(PYTHON_FILES)
	$(LINT)/ruff format --check $(PYTHON_FILES)
	$(LINT)/mypy --strict --python-executable $(PYTHON) $(filter-out tests/%,$(PYTHON_FILES))
	cmake --preset lint --log-level=WARNING
	@echo "clang-tidy: $(words $(filter %.cpp,$(CXX_FILES))) files, a few seconds each"
	@echo $(filter %.cpp,$(CXX_FILES)) | xargs -n 1 -P $(JOBS) $(LINT)/clang-tidy --quiet -p build/lint

format: $(LINTERS)
	@$(call require,git)
	@$(LINT)/clang-format -i $(CXX_FILES)
	$(LINT)/ruff format $(PYTHON_FILES)

clean:
	rm -rf build

build/CMakeCache.txt: | $(LIBRARIES)
	@$(call require,cmake $${CXX:-c++})
	cmake --preset release $$(command -v ninja >/dev/null && echo -G Ninja) \
	  -DCMAKE_CXX_COMPILER_LAUNCHER="$$(command -v ccache)" $(CMAKE_OPTIONS) || { rm -f $@; exit 1; }

# Without these, CMake uses installed packages or downloads them.
$(LIBRARIES): environment.yml
	@$(if $(CONDA),echo "Creating .deps/env from $<" && $(call create_environment,env) || true)

$(LINTERS): .ci/linters.yml
	$(if $(CONDA),,$(error The linters need micromamba, mamba or conda, and none is on the PATH))
	@echo "Creating .deps/linters from $<" && $(call create_environment,linters)

# Without these, CMake leaves the Python package out.
build/CMakeCache.txt lint: | $(PYTHON_PACKAGES)
$(PYTHON_PACKAGES): tests/python/requirements.txt
	@echo "Creating .deps/python from $<" && python3 -m venv --clear .deps/python && \
	  $(PYTHON) -m pip install --quiet --requirement $< && cp $< $@ || rm -rf .deps/python

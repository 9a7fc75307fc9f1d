# `make` builds, `make test` tests and `make demo` times ResNet-50's layers. See CONTRIBUTING.md.
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
BUILD := cmake --build --preset release --parallel $(JOBS)
KEIRIN := build/bin/keirin
DEMO := --mode=P --max-ms-per-prb=300 --perf-template=none --versus=onednn --dir=FWD_I --mb=1

CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)
ENVIRONMENT_FILE ?= environment.yml
LIBRARIES := .deps/env/conda-meta/history
LINTERS := .deps/linters/conda-meta/history
ARM_LIBRARIES := .deps/arm/conda-meta/history
LINT := .deps/linters/bin
CLANG_TOOLS := $(LINT)
CLANG := clang++-22
PYTHON_PACKAGES := .deps/python/requirements.txt
PYTHON := .deps/python/bin/python
OLDEST_PYTHON := .deps/python-3.10/bin/python
NEWEST_PYTHON := .deps/python-3.15/bin/python
TORCH_PACKAGES := .deps/torch/requirements.txt
export PATH := $(PATH):$(CURDIR)/.deps/env/bin
# Lets the wheel's build reuse the objects of the main one.
export CCACHE_BASEDIR ?= $(CURDIR)
# Lets ccache cache what is compiled with a precompiled header.
export CCACHE_SLOPPINESS ?= pch_defines,time_macros

files = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
CXX_FILES = $(call files,'*.cpp' '*.hpp' '*.c' '*.h' '*.cu' '*.cuh')
PYTHON_FILES = $(call files,'*.py')

require = for tool in $(1); do command -v $$tool >/dev/null || \
  { echo "Keirin needs $$tool, which is not on the PATH" >&2; exit 1; }; done

# Makes .deps/$(1) anew from the rule's first prerequisite, or leaves nothing there.
create_environment = rm -rf .deps/$(1) && \
  { $(CONDA) env create --yes --quiet --prefix "$(CURDIR)/.deps/$(1)" --file $< || \
    { rm -rf .deps/$(1); false; }; }

# Configures the preset $(1), which leaves the rule's target only if that succeeds.
configure = ccache=$$(command -v ccache); \
  CMAKE_CXX_COMPILER_LAUNCHER="$$ccache" CMAKE_CUDA_COMPILER_LAUNCHER="$$ccache" \
  cmake --preset $(1) $$(command -v ninja >/dev/null && echo -G Ninja) $(CMAKE_OPTIONS) || \
  { rm -f $@; exit 1; }

.PHONY: all demo wheel lint tidy format stubs dependencies clean
.PHONY: bench bench-models bench-generation bench-changing bench-operators bench-callers
.PHONY: bench-simulation bench-provider bench-torch models
.PHONY: test test-wheel test-asan test-tsan test-neon test-gpu gpu-bundle test-benchdnn fuzz
.PHONY: test-torch test-torch-all

all: build/CMakeCache.txt
	$(BUILD)

demo: build/CMakeCache.txt
	$(BUILD) --target keirin_cli
	$(KEIRIN) bench --conv $(DEMO) --alg=auto --stag=axb --dtag=axb --batch=workloads/resnet50
	$(KEIRIN) bench --pool $(DEMO) --tag=axb --batch=workloads/resnet50_pools

test: all
	ctest --preset release --parallel $(JOBS)

test-gpu:
	@bash tests/cuda/on_a_gpu.sh $(JOBS) "$(STAGES)" $(CMAKE_OPTIONS)

gpu-bundle: $(LIBRARIES)
	@$(call require,git strip xz)
	bash tests/cuda/bundle.sh build/keirin-gpu.tar.xz

wheel: build/CMakeCache.txt
	bash python/make_wheel.sh $(PYTHON) build dist

test-wheel: wheel $(OLDEST_PYTHON) $(NEWEST_PYTHON)
	bash tests/python/wheel.sh dist/keirin-*.whl $(OLDEST_PYTHON) $(NEWEST_PYTHON)

# Idle threads must not spin, since the processes share the cores.
test-torch-all: export KEIRIN_TEST_ALL := 1
test-torch test-torch-all: all $(TORCH_PACKAGES)
	PYTHONPATH=build/python:bench OMP_WAIT_POLICY=passive .deps/torch/bin/pytest --quiet \
	  --numprocesses=$(JOBS) --dist=worksteal tests/pytorch

stubs: build/CMakeCache.txt
	$(BUILD) --target keirin_stubs

# Depend mode spares ccache a run of the preprocessor on every miss.
test-asan test-tsan test-neon: export CCACHE_DEPEND ?= 1
test-asan test-tsan test-neon: test-%: build/%/CMakeCache.txt
	cmake --build --preset $* --parallel $(JOBS)
	ctest --preset $* --parallel $(JOBS)

test-benchdnn: build/CMakeCache.txt
	$(BUILD) --target keirin_cli
	sh tests/cli/benchdnn_suites.sh $(KEIRIN) ../shared/benchdnn all

# What a fuzzer finds goes to build/fuzz/. Once it is mended, it belongs in tests/fuzz/inputs/.
FUZZ_SECONDS ?= 60
fuzz: build/CMakeCache.txt
	@$(call require,clang++)
	$(BUILD) --target keirin_fuzzer
	set -e; for parser in $(notdir $(wildcard tests/fuzz/inputs/*)); do \
	  mkdir -p build/fuzz/$$parser; \
	  KEIRIN_FUZZ_PARSER=$$parser build/tests/fuzz/fuzzer -max_total_time=$(FUZZ_SECONDS) -timeout=25 \
	    -artifact_prefix=build/fuzz/$$parser- build/fuzz/$$parser tests/fuzz/inputs/$$parser; \
	done

bench: build/CMakeCache.txt
	@$(call require,python3)
	$(BUILD) --target keirin_cli keirin_peaks
	python3 bench/run.py $(BENCH_OPTIONS)

bench-models: bench-generation
	PYTHONPATH=build/python .deps/models/bin/python bench/models.py build/models $(BENCH_OPTIONS)

bench-generation: all models
	PYTHONPATH=build/python .deps/models/bin/python bench/generation.py build/models $(BENCH_OPTIONS)

bench-changing: all models
	PYTHONPATH=build/python .deps/models/bin/python bench/changing_inputs.py build/models $(BENCH_OPTIONS)

bench-provider: all models
	PYTHONPATH=build/python .deps/models/bin/python bench/provider.py build/models $(BENCH_OPTIONS)

bench-callers: all models
	PYTHONPATH=build/python .deps/models/bin/python bench/callers.py build/models $(BENCH_OPTIONS)

bench-simulation: build/CMakeCache.txt models
	$(BUILD) --target keirin_simulate
	build/bin/keirin_simulate build/models/resnet50.onnx
	build/bin/keirin_simulate build/models/minilm.onnx sequence_length=16
	build/bin/keirin_simulate build/models/minilm.onnx sequence_length=128

models:
	python3 -m venv .deps/models
	.deps/models/bin/pip install --quiet --requirement bench/requirements.txt
	.deps/models/bin/python bench/export_models.py build/models

bench-torch: all $(TORCH_PACKAGES)
	PYTHONPATH=build/python .deps/torch/bin/python bench/pytorch.py $(BENCH_OPTIONS)

bench-operators: all
	PYTHONPATH=build/python $(PYTHON) bench/operations.py $(BENCH_OPTIONS)

lint: $(LINTERS)
	@$(call require,git)
	@$(CLANG_TOOLS)/clang-format --dry-run --Werror $(CXX_FILES)
	$(LINT)/ruff check $(PYTHON_FILES)
	$(LINT)/ruff format --check $(PYTHON_FILES)
	$(LINT)/mypy --strict --python-executable $(PYTHON) $(filter-out tests/%,$(PYTHON_FILES))
	@$(MAKE) --no-print-directory tidy

# Reads those of the files that this machine can build, the longest first, each in the unit that
# cmake/checks.cmake puts it in. Precompiled headers save two thirds of the time, and must come from
# the clang that clang-tidy is made of.
tidy: $(LINTERS) | $(LIBRARIES)
	@$(call require,git cmake ninja)
	@mkdir -p build/lint && find build/lint -name 'unity_*.cxx' -delete
	cmake --preset lint --log-level=WARNING $(CMAKE_OPTIONS) \
	  -DCMAKE_CXX_COMPILER="$(abspath $(CLANG_TOOLS))/$(CLANG)"
	ninja -C build/lint -j $(JOBS) $$(ninja -C build/lint -t targets all | grep -o '^[^:]*\.pch')
	@units=$$(find build/lint -name 'unity_*.cxx'); \
	for file in $$(ls -S $(filter %.cpp,$(CXX_FILES))); do \
	  if grep -qF "/$$file\"" build/lint/compile_commands.json; then echo $$file; \
	  else grep -lF "/$$file\"" $$units || \
	    echo "clang-tidy: skipping $$file, which is not built here" >&2; fi; \
	done | awk '!seen[$$0]++' | xargs -n 1 -P $(JOBS) $(CLANG_TOOLS)/clang-tidy --quiet -p build/lint

format: $(LINTERS)
	@$(call require,git)
	@$(CLANG_TOOLS)/clang-format -i $(CXX_FILES)
	$(LINT)/ruff format $(PYTHON_FILES)

dependencies: $(LIBRARIES) $(LINTERS) $(PYTHON_PACKAGES)

clean:
	rm -rf build

build/CMakeCache.txt: | $(LIBRARIES)
	@$(call require,cmake $${CXX:-c++})
	$(call configure,release)

build/asan/CMakeCache.txt build/tsan/CMakeCache.txt: build/%/CMakeCache.txt: | $(LIBRARIES)
	@$(call require,cmake clang++)
	$(call configure,$*)

build/neon/CMakeCache.txt: | $(ARM_LIBRARIES)
	@$(call require,cmake aarch64-linux-gnu-g++ qemu-aarch64)
	$(call configure,neon)

# Without these, CMake uses installed packages or downloads them.
$(LIBRARIES): $(ENVIRONMENT_FILE)
	@$(if $(CONDA),echo "Creating .deps/env from $<" && $(call create_environment,env) || true)

$(LINTERS): .ci/linters.yml
$(ARM_LIBRARIES): .ci/arm.yml
$(ARM_LIBRARIES): export CONDA_SUBDIR := linux-aarch64
$(LINTERS) $(ARM_LIBRARIES): .deps/%/conda-meta/history:
	$(if $(CONDA),,$(error .deps/$* needs micromamba, mamba or conda, and none is on the PATH))
	@echo "Creating .deps/$* from $<" && $(call create_environment,$*)

.deps/python-%/bin/python:
	$(if $(CONDA),,$(error Python $* needs micromamba, mamba or conda, and none is on the PATH))
	$(CONDA) create --yes --quiet --prefix "$(CURDIR)/.deps/python-$*" --override-channels \
	  --channel conda-forge python=$*

# Without these, CMake leaves the Python package out.
build/CMakeCache.txt lint tidy: | $(PYTHON_PACKAGES)
$(PYTHON_PACKAGES): tests/python/requirements.txt
	@echo "Creating .deps/python from $<" && python3 -m venv --clear .deps/python && \
	  $(PYTHON) -m pip install --quiet --requirement $< && cp $< $@ || rm -rf .deps/python

# PyTorch takes gigabytes, so it has an environment that only its own targets make.
$(TORCH_PACKAGES): tests/pytorch/requirements.txt
	@echo "Creating .deps/torch from $<" && python3 -m venv --clear .deps/torch
	@.deps/torch/bin/pip install --quiet --no-compile --no-cache-dir --requirement $< && cp $< $@

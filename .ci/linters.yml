# What `make lint` and `make format` run. They create this environment in .deps/linters.
name: keirin-linters
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-format=22.1.0
  - clang-tools=22.1.0
  - clang-22=22.1.0  # For the compiler's own headers, which clang-tidy reads.
  - mypy=2.3
  - ruff=0.16

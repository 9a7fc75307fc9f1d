# What `make lint` and `make format` run. They create this environment in .deps/linters.
name: keirin-linters
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-format=22.1.0
  - clang-tools=22.1.0
  - clang-22=22.1.0  # Precompiles headers for clang-tidy, and brings the compiler's own.
  - mypy=2.3
  - ruff=0.16

# The C++ dependencies. `make` and CMake create this environment in .deps/env.
name: keirin
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libhwy=1.4
  - fmt=12
  - nlohmann_json=3.12
  - libsqlite=3
  - libprotobuf-static=6.33
  - xxhash=0.8
  - onnxruntime-cpp=1.24.*=*cpu
  - onednn=3.13.*=omp*
  - gtest=1.17
  - ninja
  - ccache

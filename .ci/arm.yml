# The least that an Arm build needs, in the oldest versions that serve. `make test-neon` creates it
# in .deps/arm, and .ci/run takes it in place of environment.yml on an Arm machine.
name: keirin-arm
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libhwy=1.3
  - fmt=12
  - nlohmann_json=3.12
  - libsqlite=3.52.0=h022381a_0  # A build without ICU, which needs a newer C++ runtime.

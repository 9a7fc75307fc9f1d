# Makes the builds that only check the code (the presets lint, asan and tsan) cheap enough for CI.
# KEIRIN_CHECK names the preset. Include this after every target is defined.

# Highway compiles no target below the compiler's baseline, so this leaves one in place of three.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(keirin PRIVATE -march=haswell -maes)
endif()

# Without the optimiser, parsing the standard headers is most of the work on a file.
set(more_headers <atomic> <chrono> <filesystem> <fstream> <mutex> <random> <set> <sstream> <thread>
                 <fmt/ranges.h> <keirin/keirin.hpp>)
foreach(target keirin keirin_commands core_tests)
  target_precompile_headers(${target} PRIVATE ${more_headers})
endforeach()

# The command line computes little, but the tests would take minutes on an unoptimised library.
target_compile_options(keirin_commands PRIVATE -O0)
if(KEIRIN_CHECK STREQUAL "asan")
  target_compile_options(keirin PRIVATE -O1)
  # Checks inlined at each access of an unrolled kernel take three times as long to compile, and
  # the address sanitizer sees the bad pointers that these would.
  set(lighter -fno-sanitize=alignment,function,null,object-size,pointer-overflow,vptr
              -fsanitize-address-outline-instrumentation)
  file(GLOB_RECURSE kernels engines/cpu/*.cpp)
  set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS ${lighter})
  # A misaligned vector is a fault on a GPU, so its kernels keep that check.
  target_compile_options(host_gpu PRIVATE -O1 ${lighter} -fsanitize=alignment)
  # Undefined behaviour is looked for in the product. In the tests' own code, that would take half
  # as long again to compile.
  set_property(TARGET ${test_targets} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=undefined)
endif()

# Guarded buffers, and runs of a graph on every candidate against the reference.
add_library(test_support STATIC support/buffer.cpp support/trial.cpp)
target_include_directories(test_support PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC keirin PRIVATE fmt::fmt)

# One test program for each folder, which mirrors a part of the source tree.
function(keirin_add_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE test_support fmt::fmt GTest::gmock_main ${ARGN})
  # The time goes into the library, so the tests' own code need only compile quickly.
  target_compile_options(${folder}_tests PRIVATE -O0)
  set_target_properties(${folder}_tests PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
  add_test(NAME ${folder} COMMAND ${folder}_tests)
endfunction()
keirin_add_tests(cpu)

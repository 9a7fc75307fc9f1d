# One test program for each folder, which mirrors a part of the source tree.
function(keirin_add_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  add_executable(${folder}_tests ${sources})
  target_include_directories(${folder}_tests PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(${folder}_tests PRIVATE keirin fmt::fmt GTest::gmock_main ${ARGN})
  # The time goes into the library, so the tests' own code need only compile quickly.
  target_compile_options(${folder}_tests PRIVATE -O0)
  set_target_properties(${folder}_tests PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
  add_test(NAME ${folder} COMMAND ${folder}_tests)
endfunction()

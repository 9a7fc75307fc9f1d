# Data for tests, and runs of a graph on every candidate against the reference.
add_library(test_support STATIC support/trial.cpp support/values.cpp)
target_include_directories(test_support PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC keirin GTest::gmock PRIVATE fmt::fmt)
add_library(test_environment OBJECT support/environment.cpp)

# One test program for each folder, which mirrors a part of the source tree.
function(keirin_add_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE test_support test_environment fmt::fmt
                                                GTest::gmock_main ${ARGN})
  # The time goes into the library, so the tests' own code need only compile quickly.
  target_compile_options(${folder}_tests PRIVATE -O0)
  set_target_properties(${folder}_tests PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
  if(folder STREQUAL "core")
    target_precompile_headers(core_tests PRIVATE ${precompiled_headers} <gmock/gmock.h>)
  else()
    target_precompile_headers(${folder}_tests REUSE_FROM core_tests)
  endif()
  add_test(NAME ${folder} COMMAND ${folder}_tests)
endfunction()
keirin_add_tests(core)
keirin_add_tests(cpu)
target_sources(cpu_tests PRIVATE "${PROJECT_SOURCE_DIR}/engines/cpu/gemm/blocking.cpp"
                                 "${PROJECT_SOURCE_DIR}/engines/cpu/model_name.cpp")

keirin_add_tests(rewrite)
keirin_add_tests(lower)
keirin_add_tests(plan)
keirin_add_tests(model)
keirin_add_tests(onnx)
set_property(SOURCE onnx/importer_test.cpp
             PROPERTY COMPILE_DEFINITIONS "ONNX_MODELS=\"${CMAKE_CURRENT_SOURCE_DIR}/fuzz/inputs/onnx\"")
keirin_add_tests(select)
foreach(plugin keirin_test_current keirin_test_future)
  add_library(${plugin} MODULE select/plugin.cpp)
  target_link_libraries(${plugin} PRIVATE keirin)
  add_dependencies(select_tests ${plugin})
endforeach()
target_compile_definitions(keirin_test_future PRIVATE FROM_THE_FUTURE)

add_library(without_exceptions OBJECT without_exceptions.cpp)
target_link_libraries(without_exceptions PRIVATE keirin)
target_compile_options(without_exceptions PRIVATE -fno-exceptions)

find_package(Python3 3.9 QUIET)
if(Python3_FOUND)
  add_test(NAME layers COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/check_layers.py")
  add_test(NAME bench
           COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/bench/report_test.py")
  set_tests_properties(bench PROPERTIES ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/bench")
  add_subdirectory(docs)
endif()

add_subdirectory(package)

keirin_add_tests(check)
keirin_add_tests(tune SQLite::SQLite3)
keirin_add_tests(stress hwy::hwy)
target_sources(stress_tests PRIVATE "${PROJECT_SOURCE_DIR}/src/core/fork.cpp"
                                    "${PROJECT_SOURCE_DIR}/src/core/threads.cpp")
keirin_add_tests(process keirin_commands ${CMAKE_DL_LIBS})
target_sources(process_tests PRIVATE "${PROJECT_SOURCE_DIR}/engines/cpu/affinity.cpp"
                                     "${PROJECT_SOURCE_DIR}/engines/cpu/cores.cpp")
keirin_add_tests(graph)
keirin_add_tests(reference)
add_subdirectory(kernels)
keirin_add_tests(kernels host_gpu)
keirin_add_tests(conformance host_gpu)
file(GLOB draws CONFIGURE_DEPENDS conformance/random_*.cpp)
target_sources(conformance_tests PRIVATE conformance/as_written.cpp ${draws})
if(KEIRIN_CHECK STREQUAL "asan")
  # All of its seeds would take three minutes there.
  set_tests_properties(conformance PROPERTIES ENVIRONMENT_MODIFICATION KEIRIN_TEST_COUNT=set:20)
endif()
keirin_add_tests(cli keirin_commands)
add_subdirectory(cli)
keirin_add_tests(c)
set_property(SOURCE c/interface_test.cpp cli/run_test.cpp
             PROPERTY COMPILE_DEFINITIONS "SCALE_ONNX=\"${PROJECT_SOURCE_DIR}/examples/scale.onnx\""
                                          "HISTORY_ONNX=\"${CMAKE_CURRENT_SOURCE_DIR}/c/history.onnx\"")
keirin_add_tests(fuzz keirin_commands)
add_subdirectory(fuzz)

if(TARGET keirin_onednn)
  keirin_add_tests(onednn)
  add_subdirectory(onednn)
  add_dependencies(conformance_tests keirin_onednn)
  set_property(SOURCE conformance/as_written.cpp PROPERTY COMPILE_DEFINITIONS KEIRIN_HAS_ONEDNN)
endif()

if(TARGET keirin_python)
  add_test(NAME python COMMAND Python::Interpreter -m pytest --quiet
           WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(python PROPERTIES ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python")
endif()

if(TARGET keirin_cuda)
  keirin_add_tests(cuda keirin_commands CUDA::cudart)
  add_subdirectory(cuda)
else()
  add_test(NAME cuda COMMAND "${CMAKE_COMMAND}" -E echo "Skipped: the CUDA plugin was not built")
  set_tests_properties(cuda PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endif()

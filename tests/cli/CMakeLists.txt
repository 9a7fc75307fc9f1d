add_library(faulty_engines MODULE faulty_engines.cpp)
target_link_libraries(faulty_engines PRIVATE keirin)
set_target_properties(faulty_engines PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
add_dependencies(cli_tests faulty_engines)
target_compile_definitions(cli_tests PRIVATE FAULTY_ENGINES="$<TARGET_FILE:faulty_engines>"
                                             SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

set(KEIRIN_BENCHDNN_FOLDER "${PROJECT_SOURCE_DIR}/../shared/benchdnn"
    CACHE PATH "benchdnn's batch files, for the tests that need them")
function(keirin_add_benchdnn_test what)
  add_test(NAME benchdnn_${what}
           COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/benchdnn_suites.sh" $<TARGET_FILE:keirin_cli>
                   "${KEIRIN_BENCHDNN_FOLDER}" ${what} ${ARGN})
  set_tests_properties(benchdnn_${what} PROPERTIES SKIP_RETURN_CODE 77
                       ENVIRONMENT "EMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR}")
endfunction()
keirin_add_benchdnn_test(list)
keirin_add_benchdnn_test(smoke)
keirin_add_benchdnn_test(ci --sample=0.03:1)

add_dependencies(onednn_tests keirin_onednn)

add_executable(second_opinion second_opinion.cpp)
target_link_libraries(second_opinion PRIVATE keirin_commands test_environment fmt::fmt
                                             GTest::gmock_main)
target_compile_options(second_opinion PRIVATE -O0)
target_compile_definitions(second_opinion PRIVATE BENCHDNN_FOLDER="${KEIRIN_BENCHDNN_FOLDER}"
                                                  SOURCE_FOLDER="${PROJECT_SOURCE_DIR}"
                                                  FAULTY_ENGINES="$<TARGET_FILE:faulty_engines>")
set_target_properties(second_opinion PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
add_dependencies(second_opinion keirin_onednn faulty_engines)
add_test(NAME onednn_agrees_with_reference COMMAND second_opinion --gtest_filter=SecondOpinion.*)
set_tests_properties(onednn_agrees_with_reference PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED \\]")
add_test(NAME second_opinion_can_fail COMMAND second_opinion --gtest_filter=-SecondOpinion.*)

add_dependencies(onednn_tests keirin_onednn)

add_test(NAME onednn_agrees_with_reference
         COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/second_opinion.sh" $<TARGET_FILE:keirin_cli>
                 "${KEIRIN_BENCHDNN_FOLDER}")
set_tests_properties(onednn_agrees_with_reference PROPERTIES SKIP_RETURN_CODE 77)

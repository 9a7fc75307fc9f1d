# Compiles and runs the C++ samples of the README and the docs.
file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
set(extract "${CMAKE_CURRENT_SOURCE_DIR}/extract_samples.py")
add_custom_command(OUTPUT samples.cpp DEPENDS "${extract}" ${pages}
                   COMMAND Python3::Interpreter "${extract}" samples.cpp ${pages} VERBATIM)
add_executable(doc_samples samples.cpp)
target_include_directories(doc_samples PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(doc_samples PRIVATE keirin)
target_compile_options(doc_samples PRIVATE -O0 -Wno-unused-variable -Wno-unused-but-set-variable)
add_test(NAME doc_samples COMMAND doc_samples)
set_tests_properties(doc_samples PROPERTIES ENVIRONMENT KEIRIN_STORE=none)

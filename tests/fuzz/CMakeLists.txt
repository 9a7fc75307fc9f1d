target_sources(fuzz_tests PRIVATE parsers.cpp)
target_compile_definitions(fuzz_tests PRIVATE FUZZ_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/inputs")

# The fuzzer has only the parsers compiled again, by Clang and with instrumentation. They come first
# in the link, so their definitions count, and not the same ones in the archives' units.
set(KEIRIN_FUZZ_COMPILER clang++ CACHE STRING "A Clang with libFuzzer")
file(GLOB parsers RELATIVE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/cli/batch/*.cpp")
file(GLOB_RECURSE importer RELATIVE "${PROJECT_SOURCE_DIR}"
     "${PROJECT_SOURCE_DIR}/frontends/onnx/*.cpp")
list(FILTER importer EXCLUDE REGEX "/protobuf.cpp$")
list(APPEND parsers ${importer})
list(APPEND parsers cli/report/races.cpp src/graph/problem_text.cpp src/graph/problem_graph.cpp
                    tests/fuzz/parsers.cpp tests/fuzz/fuzzer.cpp)
set(compiler ${KEIRIN_FUZZ_COMPILER} -std=c++20 -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS
             -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
set(includes "$<TARGET_PROPERTY:keirin_commands,INCLUDE_DIRECTORIES>")
foreach(source IN LISTS parsers)
  string(MAKE_C_IDENTIFIER "${source}" name)
  set(object "${CMAKE_CURRENT_BINARY_DIR}/${name}.o")
  list(APPEND objects "${object}")
  add_custom_command(OUTPUT "${object}" DEPENDS "${PROJECT_SOURCE_DIR}/${source}"
                     COMMAND ${compiler} "-I$<JOIN:${includes},;-I>" -MD -MF "${object}.d"
                             -c "${PROJECT_SOURCE_DIR}/${source}" -o "${object}"
                     DEPFILE "${object}.d" COMMAND_EXPAND_LISTS VERBATIM)
endforeach()

add_library(keirin_archive STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:keirin>)
set_target_properties(keirin_archive PROPERTIES LINKER_LANGUAGE CXX)
foreach(library keirin_commands keirin_archive hwy::hwy fmt::fmt SQLite::SQLite3)
  list(APPEND libraries $<TARGET_LINKER_FILE:${library}> -Wl,-rpath,$<TARGET_FILE_DIR:${library}>)
endforeach()
if(TARGET upb)
  list(APPEND libraries $<TARGET_LINKER_FILE:upb>)
else()
  list(APPEND libraries ${UPB_LIBRARY})
endif()
add_custom_command(OUTPUT fuzzer DEPENDS ${objects} keirin_commands keirin_archive
                   COMMAND ${compiler} ${objects} ${libraries} -Wl,--allow-multiple-definition
                           -o fuzzer VERBATIM)
add_custom_target(keirin_fuzzer DEPENDS fuzzer)

# For clang-tidy, which does not see custom commands.
add_library(fuzzer_entry OBJECT EXCLUDE_FROM_ALL fuzzer.cpp)
target_link_libraries(fuzzer_entry PRIVATE keirin_commands)

# All of the program but `main`, so that tests can call it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(keirin_commands STATIC ${sources})
target_include_directories(keirin_commands PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(keirin_commands PUBLIC keirin fmt::fmt nlohmann_json::nlohmann_json
                                      PRIVATE Threads::Threads)

# Only the loops over elements gain from the optimiser. The rest builds much sooner without it.
target_compile_options(keirin_commands PRIVATE -Og)
target_precompile_headers(keirin_commands PRIVATE ${precompiled_headers})
if(NOT KEIRIN_CHECK AND NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
  list(FILTER sources INCLUDE REGEX "/cli/(check|time)/|/(case|norm)\\.cpp$")
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
endif()

add_executable(keirin_cli main.cpp)
target_link_libraries(keirin_cli PRIVATE keirin_commands)
set_target_properties(keirin_cli PROPERTIES OUTPUT_NAME keirin)
if(TARGET keirin_onednn)
  add_dependencies(keirin_cli keirin_onednn)  # For --versus=onednn.
endif()

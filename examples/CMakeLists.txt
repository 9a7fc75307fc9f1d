# Part of Keirin's build, or a project of its own that uses an installed Keirin.
cmake_minimum_required(VERSION 3.25)
project(keirin_examples LANGUAGES CXX)
if(PROJECT_IS_TOP_LEVEL)
  find_package(keirin 0.1 REQUIRED)
  enable_testing()
endif()

# Each example checks its own result, so running it is its test.
foreach(example first_plan train_cnn)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE keirin::keirin)
  add_test(NAME ${example} COMMAND ${example})
  set_tests_properties(${example} PROPERTIES ENVIRONMENT KEIRIN_STORE=none)
endforeach()

# A cross build names only its C++ compiler.
if(NOT CMAKE_CROSSCOMPILING)
  enable_language(C)
  add_executable(run_model run_model.c)
  target_link_libraries(run_model PRIVATE keirin::keirin)
  target_compile_options(run_model PRIVATE -Wall -Wextra -pedantic-errors)
  # The C++ compiler links, since only it has the flags of a library built with sanitizers.
  set_target_properties(run_model PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF LINKER_LANGUAGE CXX)
  add_test(NAME run_model COMMAND run_model "${CMAKE_CURRENT_SOURCE_DIR}/scale.onnx")
  set_tests_properties(run_model PROPERTIES ENVIRONMENT KEIRIN_STORE=none)

  find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h
            PATH_SUFFIXES onnxruntime onnxruntime/core/session)
  find_library(ONNXRUNTIME_LIBRARY onnxruntime)
  if(ONNXRUNTIME_INCLUDE_DIR AND ONNXRUNTIME_LIBRARY)
    add_executable(in_onnxruntime in_onnxruntime.c)
    target_include_directories(in_onnxruntime SYSTEM PRIVATE "${ONNXRUNTIME_INCLUDE_DIR}")
    target_link_libraries(in_onnxruntime PRIVATE "${ONNXRUNTIME_LIBRARY}")
    # ONNX Runtime may need a newer C++ runtime than the compiler's, which lies beside it.
    target_link_options(in_onnxruntime PRIVATE LINKER:--allow-shlib-undefined)
    set_target_properties(in_onnxruntime PROPERTIES C_STANDARD 99 LINKER_LANGUAGE CXX)
    add_test(NAME in_onnxruntime COMMAND in_onnxruntime $<TARGET_FILE:keirin::keirin>
                                         "${CMAKE_CURRENT_SOURCE_DIR}/scale.onnx")
    set_tests_properties(in_onnxruntime PROPERTIES ENVIRONMENT KEIRIN_STORE=none)
  endif()
endif()

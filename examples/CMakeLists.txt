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

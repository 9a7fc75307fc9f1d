# A project that has Keirin's source as a subdirectory.
cmake_minimum_required(VERSION 3.25)
project(parent LANGUAGES CXX)

add_subdirectory(../../.. keirin)
add_executable(program ../../../examples/first_plan.cpp)
target_link_libraries(program PRIVATE keirin::keirin)

if(TARGET core_tests OR CMAKE_BUILD_TYPE)
  message(FATAL_ERROR "Keirin has added its tests to this project, or chosen its build type")
endif()

# A project of its own, built against an installed Keirin. See docs/writing-an-engine.md.
cmake_minimum_required(VERSION 3.25)
project(example_engine LANGUAGES CXX)

find_package(keirin 0.1 REQUIRED)
add_library(example_softmax MODULE softmax.cpp)
target_link_libraries(example_softmax PRIVATE keirin::keirin)

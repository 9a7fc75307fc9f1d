add_executable(keirin_peaks EXCLUDE_FROM_ALL peaks.cpp)
target_include_directories(keirin_peaks PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(keirin_peaks PRIVATE keirin hwy::hwy fmt::fmt Threads::Threads)
target_compile_definitions(keirin_peaks PRIVATE ${highway_definitions})

add_executable(keirin_simulate EXCLUDE_FROM_ALL simulate.cpp)
target_link_libraries(keirin_simulate PRIVATE keirin fmt::fmt)

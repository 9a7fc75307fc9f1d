# Each example checks its own result, so running it is its test.
foreach(example first_plan train_cnn)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE keirin::keirin)
  add_test(NAME ${example} COMMAND ${example})
  set_tests_properties(${example} PROPERTIES ENVIRONMENT KEIRIN_STORE=none)
endforeach()

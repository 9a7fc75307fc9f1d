# The ways in which another project comes to use Keirin.
foreach(way symbols find_package plugin pkg_config add_subdirectory)
  add_test(NAME package_${way}
           COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/package.sh" ${way} "${CMAKE_COMMAND}"
                   "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}" "${KEIRIN_ENVIRONMENT}")
  set_tests_properties(package_${way} PROPERTIES SKIP_RETURN_CODE 77 RESOURCE_LOCK install_manifest
                       ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CXXFLAGS=${CMAKE_CXX_FLAGS}")
endforeach()

# package_plugin builds this as a project of its own. Here it is only for clang-tidy to find.
add_library(example_softmax OBJECT EXCLUDE_FROM_ALL ../../examples/engine/softmax.cpp)
target_link_libraries(example_softmax PRIVATE keirin)

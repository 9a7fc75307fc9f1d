# The Python package. build/python/keirin holds the extension module and links to the sources.
file(GLOB sources CONFIGURE_DEPENDS *.cpp operations/*.cpp)
# With nanobind's runtime in a package of its own, the module needs only Python's stable ABI, and one
# wheel serves every version. That package is not to be had for a free-threaded Python, or for musl.
if(NOT Python_SOABI MATCHES "[0-9]t-|musl")
  set(stable_abi BACKEND_MODULE nanobind_backend)
endif()
nanobind_add_module(keirin_python NB_DOMAIN keirin NB_SUPPRESS_WARNINGS NOMINSIZE ${stable_abi}
                    ${sources})
target_include_directories(keirin_python PRIVATE "${PROJECT_SOURCE_DIR}")
target_include_directories(keirin_python SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
target_link_libraries(keirin_python PRIVATE keirin Python::NumPy ${CMAKE_DL_LIBS})
# The bindings only pass calls on, and build much sooner without the optimiser.
target_compile_options(keirin_python PRIVATE -Og)
target_precompile_headers(keirin_python PRIVATE bindings.hpp)
if(NOT KEIRIN_CHECK AND NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
  # These work on each array of a model's call.
  set_source_files_properties(array.cpp model.cpp numpy.cpp torch.cpp
                              PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
endif()

set(package "${CMAKE_CURRENT_BINARY_DIR}/keirin")
set_target_properties(keirin_python PROPERTIES OUTPUT_NAME _core
                                               LIBRARY_OUTPUT_DIRECTORY "${package}")
file(MAKE_DIRECTORY "${package}")
file(GLOB entries CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/keirin" keirin/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry ${entries})
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/keirin/${entry}" "${package}/${entry}" SYMBOLIC)
endforeach()
file(CREATE_LINK "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" "${package}/bin" SYMBOLIC)
file(CREATE_LINK "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}" "${package}/lib" SYMBOLIC)

# The type stubs are kept in the sources, for checking types without a build. A test compares them.
add_custom_target(keirin_stubs DEPENDS keirin_python
                  COMMAND Python::Interpreter -m nanobind.stubgen --quiet --module keirin._core
                          --output-file "${CMAKE_CURRENT_SOURCE_DIR}/keirin/_core.pyi")

# Lets PyTorch find the back end in build/python, as pyproject.toml does in an installed package.
set(metadata "${CMAKE_CURRENT_BINARY_DIR}/keirin-${PROJECT_VERSION}.dist-info")
file(WRITE "${metadata}/METADATA" "Name: keirin\nVersion: ${PROJECT_VERSION}\n")
file(WRITE "${metadata}/entry_points.txt" "[torch_dynamo_backends]\nkeirin = keirin.torch:backend\n")

cmake_minimum_required(VERSION 3.25)
project(keirin VERSION 0.1.0 LANGUAGES CXX)

option(KEIRIN_BUILD_TESTS "Build the tests and the examples" ${PROJECT_IS_TOP_LEVEL})
option(KEIRIN_WITH_ONEDNN "Build the oneDNN plugin, if oneDNN is to be had" ON)
option(KEIRIN_WITH_CUDA "Build the CUDA plugin, if nvcc and cuDNN's headers are found" ON)
option(KEIRIN_WITH_PYTHON "Build the Python package, if nanobind is to be had" ${PROJECT_IS_TOP_LEVEL})
option(KEIRIN_WITH_AVX512 "Compile the AVX-512 kernels too" ON)
option(KEIRIN_WARNINGS_AS_ERRORS "Fail on a compiler warning" OFF)

if((CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12) OR
   (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 14))
  message(FATAL_ERROR "Keirin needs GCC 12 or Clang 14 or later, and ${CMAKE_CXX_COMPILER} is "
                      "version ${CMAKE_CXX_COMPILER_VERSION}")
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
# The kernels are vectorised and unrolled by hand, so -O3 would only lengthen the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

include(cmake/dependencies.cmake)

set(warnings -Wall -Wextra -Wno-psabi $<$<BOOL:${KEIRIN_WARNINGS_AS_ERRORS}>:-Werror>)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")

# What nearly every file includes. Parsing it once for each target shortens a clean build.
set(precompiled_headers <cmath> <map> <fmt/format.h> <keirin/engine.hpp>)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp engines/reference/*.cpp engines/cpu/*.cpp)
if(KISSFFT_INCLUDE_DIR)
  set_property(SOURCE engines/cpu/fft/real_transform.cpp
               PROPERTY COMPILE_OPTIONS "-isystem${KISSFFT_INCLUDE_DIR}")
else()
  list(FILTER sources EXCLUDE REGEX "/engines/cpu/fft/")
  set_property(SOURCE engines/registry.cpp PROPERTY COMPILE_DEFINITIONS KEIRIN_WITHOUT_KISSFFT)
endif()
add_library(keirin SHARED ${sources} engines/registry.cpp frontends/c/keirin.cpp)
add_library(keirin::keirin ALIAS keirin)
target_compile_features(keirin PUBLIC cxx_std_20)
target_include_directories(keirin PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                  PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(keirin PRIVATE hwy::hwy fmt::fmt nlohmann_json::nlohmann_json
                                     SQLite::SQLite3 Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(keirin PRIVATE -fno-semantic-interposition -fno-math-errno -ffp-contract=off)
target_precompile_headers(keirin PRIVATE ${precompiled_headers})
set(exports "${PROJECT_SOURCE_DIR}/cmake/exports.map")
# Its static tables are never destroyed, since other threads may use them at exit. So it stays
# loaded, or each `dlclose` would leak them.
target_link_options(keirin PRIVATE LINKER:-Bsymbolic-functions LINKER:--as-needed LINKER:-z,nodelete
                                   "LINKER:--version-script=${exports}")
target_compile_definitions(keirin PRIVATE KEIRIN_VERSION="${PROJECT_VERSION}")
set_target_properties(keirin PROPERTIES VERSION ${PROJECT_VERSION}
                                        SOVERSION ${PROJECT_VERSION_MAJOR}
                                        LINK_DEPENDS "${exports}")
# Clang does not carry KEIRIN_API from a function's declaration to its definition.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  set_target_properties(keirin PROPERTIES CXX_VISIBILITY_PRESET default)
endif()

# On x86, GCC interleaves independent chains of instructions only when it is asked to, and a
# precompiled header would undo that.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_source_files_properties(engines/cpu/simd/pass.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                              COMPILE_OPTIONS "-fschedule-insns;-fsched-pressure")
endif()

file(GLOB_RECURSE importer CONFIGURE_DEPENDS frontends/onnx/*.cpp)
target_sources(keirin PRIVATE ${importer})
target_link_libraries(keirin PRIVATE ${UPB_LIBRARY})
set_property(SOURCE frontends/onnx/file/protobuf.cpp
             PROPERTY COMPILE_OPTIONS "-isystem${UPB_INCLUDE_DIR}")

if(ONNXRUNTIME_INCLUDE_DIR)
  file(GLOB provider CONFIGURE_DEPENDS frontends/onnxruntime/*.cpp)
  target_sources(keirin PRIVATE ${provider})
  set_property(SOURCE ${provider} PROPERTY COMPILE_OPTIONS "-isystem${ONNXRUNTIME_INCLUDE_DIR}")
endif()

# Highway compiles vector code for the compiler's baseline and for these targets, and no others.
set(baselines "HWY_SSE2|HWY_NEON_WITHOUT_AES|HWY_EMU128")
set(targets "HWY_AVX2$<$<BOOL:${KEIRIN_WITH_AVX512}>:|HWY_AVX3>")
# The kernels need four lanes, and Highway would otherwise fall back to one with an older GCC.
set(highway_definitions "HWY_DISABLED_TARGETS=(~(${baselines}|${targets}))" HWY_BROKEN_EMU128=0)
if(hwy_FOUND AND hwy_VERSION VERSION_LESS 1.4)
  list(APPEND highway_definitions HWY_REGISTERS=32)  # Only an Arm build accepts this version.
endif()
target_compile_definitions(keirin PRIVATE ${highway_definitions})

if(dnnl_FOUND AND DNNL_CPU_RUNTIME STREQUAL "OMP")
  add_subdirectory(engines/onednn)
endif()
if(KEIRIN_WITH_CUDA)
  include(engines/cuda/toolkit.cmake)
endif()
add_subdirectory(engines/cuda/kernels EXCLUDE_FROM_ALL)
add_subdirectory(cli)
add_subdirectory(bench)
if(nanobind_FOUND)
  add_subdirectory(python)
endif()

include(cmake/install.cmake)

if(KEIRIN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
include(cmake/units.cmake)
if(KEIRIN_CHECK)
  include(cmake/checks.cmake)
endif()

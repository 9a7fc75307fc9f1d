# Provides third-party packages: an installed one if there is one, else conda-forge's through
# micromamba, mamba or conda, else a pinned release that is downloaded and built.
include(FetchContent)

set(KEIRIN_ENVIRONMENT "${PROJECT_SOURCE_DIR}/.deps/env"
    CACHE PATH "Where the packages of environment.yml are, or will be put")
list(APPEND CMAKE_PREFIX_PATH "${KEIRIN_ENVIRONMENT}")

function(keirin_create_environment)
  find_program(KEIRIN_CONDA NAMES micromamba mamba conda)
  if(NOT KEIRIN_CONDA OR conda_failed OR EXISTS "${KEIRIN_ENVIRONMENT}/conda-meta")
    return()
  endif()
  message(STATUS "Creating ${KEIRIN_ENVIRONMENT} from environment.yml")
  execute_process(
    COMMAND "${KEIRIN_CONDA}" env create --yes --quiet --prefix "${KEIRIN_ENVIRONMENT}"
            --file "${PROJECT_SOURCE_DIR}/environment.yml"
    RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    file(REMOVE_RECURSE "${KEIRIN_ENVIRONMENT}/conda-meta")
    set(conda_failed ON PARENT_SCOPE)
    message(WARNING "${KEIRIN_CONDA} failed, so missing packages will be downloaded instead")
  endif()
endfunction()

# Leaves <package>_FOUND false if the package could only be downloaded.
macro(keirin_find package version)
  find_package(${package} ${version} QUIET)
  if(NOT ${package}_FOUND)
    keirin_create_environment()
    find_package(${package} ${version} QUIET)
  endif()
endmacro()

function(keirin_need_network package)
  string(TOUPPER ${package} name)
  if(FETCHCONTENT_FULLY_DISCONNECTED AND NOT FETCHCONTENT_SOURCE_DIR_${name})
    message(FATAL_ERROR "${package} is not installed, and this build downloads nothing. Install "
                        "it, or build from what `make gpu-bundle` packs on another machine.")
  endif()
endfunction()

macro(keirin_require package version url)
  keirin_find(${package} ${version})
  if(NOT ${package}_FOUND)
    keirin_need_network(${package})
    message(STATUS "${package} ${version} is not installed: downloading ${url}")
    FetchContent_Declare(${package} URL ${url} DOWNLOAD_EXTRACT_TIMESTAMP ON SYSTEM)
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

# What downloaded packages leave out of their builds.
foreach(option HWY_ENABLE_TESTS HWY_ENABLE_EXAMPLES HWY_ENABLE_CONTRIB HWY_ENABLE_INSTALL
               FMT_INSTALL INSTALL_GTEST)
  set(${option} OFF)
endforeach()

find_package(Threads REQUIRED)
set(oldest_highway 1.4)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  set(oldest_highway 1.3)
endif()
keirin_require(hwy ${oldest_highway}
               https://github.com/google/highway/archive/refs/tags/1.4.0.tar.gz)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()
keirin_require(fmt 10 https://github.com/fmtlib/fmt/archive/refs/tags/12.1.0.tar.gz)
keirin_require(nlohmann_json 3.11
               https://github.com/nlohmann/json/releases/download/v3.12.0/json.tar.xz)
keirin_require(SQLite3 3.31 https://www.sqlite.org/2025/sqlite-amalgamation-3500400.zip)
if(NOT SQLite3_FOUND)
  enable_language(C)
  add_library(sqlite3 STATIC "${sqlite3_SOURCE_DIR}/sqlite3.c")
  set_target_properties(sqlite3 PROPERTIES C_VISIBILITY_PRESET hidden)
  target_include_directories(sqlite3 SYSTEM PUBLIC "${sqlite3_SOURCE_DIR}")
  add_library(SQLite::SQLite3 ALIAS sqlite3)
endif()

# Sets `variable` to the folder of a package of which only headers are needed, so that the host's
# serve a cross build too. If they can be neither found nor downloaded, it warns of the consequence.
function(keirin_find_headers variable)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "FROM;WITHOUT" "HEADERS;SUFFIXES")
  set(download "${PROJECT_BINARY_DIR}/_deps/${variable}")
  list(GET given_HEADERS -1 last)
  find_path(${variable} ${last} PATHS /usr/include "${download}" PATH_SUFFIXES ${given_SUFFIXES}
            NO_CMAKE_FIND_ROOT_PATH)
  if(${variable})
    return()
  endif()
  if(FETCHCONTENT_FULLY_DISCONNECTED)
    message(STATUS "${last} is not installed, so ${given_WITHOUT}")
    return()
  endif()
  foreach(header ${given_HEADERS})
    message(STATUS "${header} is not installed: downloading it from ${given_FROM}")
    file(DOWNLOAD "${given_FROM}/${header}" "${download}/${header}" STATUS status TIMEOUT 30)
    if(NOT status MATCHES "^0;")
      file(REMOVE_RECURSE "${download}")
      message(WARNING "The download failed (${status}), so ${given_WITHOUT}")
      return()
    endif()
  endforeach()
  set(${variable} "${download}" PARENT_SCOPE)
endfunction()

set(github https://raw.githubusercontent.com)
keirin_find_headers(KISSFFT_INCLUDE_DIR HEADERS kissfft.hh SUFFIXES kissfft
  FROM ${github}/mborgerding/kissfft/131.1.0
  WITHOUT "rfft and irfft are left to the slow reference engine. Install KISS FFT, which Debian \
calls libkissfft-dev.")
keirin_find_headers(ONNXRUNTIME_INCLUDE_DIR HEADERS onnxruntime_c_api.h onnxruntime_ep_c_api.h
  SUFFIXES onnxruntime onnxruntime/core/session
  FROM ${github}/microsoft/onnxruntime/v1.24.2/include/onnxruntime/core/session
  WITHOUT "ONNX Runtime cannot load the library as a provider. Install its headers, of release \
1.23 or later, which conda-forge calls onnxruntime-cpp.")

# Of protobuf only upb is needed: its decoder in C, which is linked statically.
macro(keirin_find_upb)
  find_path(UPB_INCLUDE_DIR upb/mini_descriptor/internal/encode.h)
  find_library(UPB_ARCHIVE libupb.a)
  find_library(UTF8_RANGE_ARCHIVE libutf8_range.a)
endmacro()
keirin_find_upb()
if(NOT UPB_INCLUDE_DIR OR NOT UPB_ARCHIVE OR NOT UTF8_RANGE_ARCHIVE)
  keirin_create_environment()
  keirin_find_upb()
endif()
if(UPB_INCLUDE_DIR AND UPB_ARCHIVE AND UTF8_RANGE_ARCHIVE)
  set(UPB_LIBRARY "${UPB_ARCHIVE}" "${UTF8_RANGE_ARCHIVE}")
else()
  # The source of the Python package holds upb, without the rest of protobuf.
  set(upb_download "${PROJECT_BINARY_DIR}/_deps/protobuf-6.33.5.tar.gz")
  if(NOT EXISTS "${upb_download}")
    keirin_need_network(upb)
    message(STATUS "protobuf's upb is not installed: downloading its source with pip")
    execute_process(COMMAND python3 -m pip download --quiet --no-deps --no-binary protobuf
                            protobuf==6.33.5 --dest "${PROJECT_BINARY_DIR}/_deps"
                    COMMAND_ERROR_IS_FATAL ANY)
  endif()
  FetchContent_Declare(upb URL "${upb_download}" DOWNLOAD_EXTRACT_TIMESTAMP ON URL_HASH
                       SHA256=6ddcac2a081f8b7b9642c09406bc6a4290128fce5f471cddd165960bb9119e5c)
  FetchContent_MakeAvailable(upb)
  enable_language(C)
  set(upb_folders upb/base upb/hash upb/mem upb/message upb/mini_descriptor upb/mini_table upb/wire
                  utf8_range)
  list(TRANSFORM upb_folders REPLACE ".+" "${upb_SOURCE_DIR}/\\0/*.c")
  file(GLOB_RECURSE upb_sources ${upb_folders})
  add_library(upb STATIC ${upb_sources})
  set_target_properties(upb PROPERTIES C_VISIBILITY_PRESET hidden)
  target_include_directories(upb PRIVATE "${upb_SOURCE_DIR}" "${upb_SOURCE_DIR}/utf8_range")
  set(UPB_INCLUDE_DIR "${upb_SOURCE_DIR}")
  set(UPB_LIBRARY upb)
endif()

if(KEIRIN_BUILD_TESTS)
  keirin_require(GTest 1.12 https://github.com/google/googletest/archive/refs/tags/v1.17.0.tar.gz)
endif()
if(KEIRIN_WITH_ONEDNN)
  keirin_find(dnnl 3.13)
endif()
if(KEIRIN_WITH_PYTHON)
  if(NOT Python_EXECUTABLE AND EXISTS "${PROJECT_SOURCE_DIR}/.deps/python/bin/python")
    set(Python_EXECUTABLE "${PROJECT_SOURCE_DIR}/.deps/python/bin/python")  # `make` creates it.
  endif()
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module NumPy)
  if(Python_FOUND AND Python_NumPy_VERSION VERSION_GREATER_EQUAL 2)
    find_package(nanobind 3.1 CONFIG QUIET HINTS "${Python_SITELIB}/nanobind/cmake")
  endif()
  if(NOT nanobind_FOUND)
    message(STATUS "Leaving out the Python package: it needs Python 3.10 with its headers, "
                   "NumPy 2 and nanobind 3.1. Name such a Python with -DPython_EXECUTABLE.")
  endif()
endif()
if(nanobind_FOUND)
  keirin_find_headers(XXHASH_INCLUDE_DIR HEADERS xxhash.h FROM ${github}/Cyan4973/xxHash/v0.8.3
    WITHOUT "the Python package cannot be built. Install xxHash, which Debian calls libxxhash-dev.")
  set(nanobind_FOUND ${XXHASH_INCLUDE_DIR})
endif()

# conda-forge's GoogleTest and oneDNN need the C++ runtime beside them, which may be newer than the
# compiler's. Nothing else is linked to that one, so the library loads into any process.
if(EXISTS "${KEIRIN_ENVIRONMENT}/lib/libstdc++.so")
  list(APPEND CMAKE_BUILD_RPATH "${KEIRIN_ENVIRONMENT}/lib")
  if(GTest_FOUND)
    target_link_directories(GTest::gtest INTERFACE "${KEIRIN_ENVIRONMENT}/lib")
  endif()
endif()

# Makes the builds that only check the code (the presets lint, asan and tsan) cheap enough for CI.
# KEIRIN_CHECK names the preset. Include this after every target is defined.

# Highway compiles no target below the compiler's baseline, so this leaves one in place of three.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(keirin PRIVATE -march=haswell -maes)
endif()

# Without the optimiser, parsing the standard headers is most of the work on a file.
set(more_headers <atomic> <chrono> <filesystem> <fstream> <mutex> <random> <set> <sstream> <thread>
                 <fmt/ranges.h> <keirin/keirin.hpp>)
foreach(target keirin keirin_commands core_tests)
  target_precompile_headers(${target} PRIVATE ${more_headers})
endforeach()

# What is left of that work is the same for each file, so those of a folder are compiled as one
# unit. A file joins the first unit that has none of its names. It stays alone if it includes itself
# for Highway, or has a using-directive that would reach the files after it.
function(compile_folders_as_units target)
  get_target_property(sources ${target} SOURCES)
  get_target_property(base ${target} SOURCE_DIR)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${base}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${source}")
    file(READ "${source}" text)
    if(text MATCHES "foreach_target|\nusing (enum|namespace) ")
      continue()
    endif()
    # A definition at namespace scope starts in the first column, and a sign follows its name.
    string(REGEX MATCHALL "\n[a-zA-Z][^\n;({=]* [a-zA-Z_0-9]+( [={:]|[({])" heads "${text}")
    list(FILTER heads EXCLUDE REGEX "^\nnamespace")
    list(TRANSFORM heads REPLACE "^[^({]* ([a-zA-Z_0-9]+)( .|[({])$" "\\1" OUTPUT_VARIABLE names)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE path)
    cmake_path(GET path PARENT_PATH folder)
    foreach(number RANGE 99)
      string(MAKE_C_IDENTIFIER "${folder}_${number}" unit)
      set(new_names ${names})
      list(REMOVE_ITEM new_names "" ${names_in_${unit}})
      if("${new_names}" STREQUAL "${names}")
        break()
      endif()
    endforeach()
    list(APPEND names_in_${unit} ${names})
    set_property(SOURCE "${source}" TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP ${unit})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()
get_directory_property(test_targets DIRECTORY tests BUILDSYSTEM_TARGETS)
list(FILTER test_targets INCLUDE REGEX "_tests$")
foreach(target keirin keirin_commands keirin_cuda ${test_targets})
  if(TARGET ${target})
    compile_folders_as_units(${target})
  endif()
endforeach()

# The command line computes little, but the tests would take minutes on an unoptimised library.
target_compile_options(keirin_commands PRIVATE -O0)
if(KEIRIN_CHECK STREQUAL "asan")
  target_compile_options(keirin PRIVATE -O1)
  # Checks inlined at each access of an unrolled kernel take three times as long to compile, and
  # the address sanitizer sees the bad pointers that these would.
  set(lighter -fno-sanitize=alignment,function,null,object-size,pointer-overflow,vptr
              -fsanitize-address-outline-instrumentation)
  file(GLOB_RECURSE kernels engines/cpu/*.cpp)
  set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS ${lighter})
  # A misaligned vector is a fault on a GPU, so its kernels keep that check.
  target_compile_options(host_gpu PRIVATE -O1 ${lighter} -fsanitize=alignment)
  # Undefined behaviour is looked for in the product. In the tests' own code, that would take half
  # as long again to compile.
  set_property(TARGET ${test_targets} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=undefined)
endif()

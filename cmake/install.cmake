# `cmake --install`: headers, library, plugins, the program, and files for CMake and pkg-config.
# What is installed needs nothing of the checkout. A wheel holds the components `runtime` and
# `python`.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Plugins go beside the library, which is where it looks for them.
set(installed keirin_cli)
foreach(plugin keirin_onednn keirin_cuda)
  if(TARGET ${plugin})
    list(APPEND installed ${plugin})
  endif()
endforeach()
file(RELATIVE_PATH library_from_program
     "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(keirin ${installed} PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/keirin")
set_target_properties(keirin_cli PROPERTIES INSTALL_RPATH
                      "$ORIGIN/${library_from_program};$ORIGIN/${library_from_program}/keirin")
install(TARGETS keirin EXPORT keirin LIBRARY COMPONENT runtime NAMELINK_COMPONENT Unspecified
        INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(TARGETS ${installed} COMPONENT runtime
        LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}" COMPONENT runtime)
install(DIRECTORY include/keirin TYPE INCLUDE)

# Third-party libraries that are not the system's go into a folder of our own. Only oneDNN needs a
# C++ runtime other than the compiler's.
list(TRANSFORM installed REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE binaries)
set(leave_out "^libkeirin")
if(NOT TARGET keirin_onednn)
  list(APPEND leave_out "^libstdc" "^libgcc_s")
endif()
install(CODE "set(binaries [[$<TARGET_FILE:keirin>;${binaries}]])
              set(leave_out [[${leave_out}]])
              set(library_folder [[${CMAKE_INSTALL_LIBDIR}]])"
        SCRIPT "${CMAKE_CURRENT_LIST_DIR}/bundle.cmake" COMPONENT runtime)

if(SKBUILD)
  if(NOT TARGET keirin_python)
    message(FATAL_ERROR "A wheel needs the headers of Python and of xxHash, which Debian calls "
                        "python3-dev and libxxhash-dev")
  endif()
  install(TARGETS keirin_python LIBRARY DESTINATION . COMPONENT python)
  set_target_properties(keirin_python PROPERTIES INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")
  # The file gets the name that the loader asks for, since a wheel cannot hold links.
  set_target_properties(keirin PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
  if(TARGET keirin_cuda)
    # Where NVIDIA's own wheels put cuDNN, and cuBLASLt for CUDA 13 and for CUDA 12.
    set_property(TARGET keirin_cuda APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../../nvidia/cudnn/lib"
                 "$ORIGIN/../../nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib"
                 "$ORIGIN/../../nvidia/cublas/lib")
  endif()
endif()

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/keirin")
install(EXPORT keirin NAMESPACE keirin:: FILE keirinConfig.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(keirinConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/keirinConfigVersion.cmake" DESTINATION "${package_folder}")

# Its paths are relative to itself, so that `--prefix` may differ from the configured one.
file(RELATIVE_PATH headers_from_library
     "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
file(CONFIGURE OUTPUT keirin.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@headers_from_library@

Name: Keirin
Description: Deep-learning operations, from a graph to a fast plan (C++20)
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -lkeirin
]])
install(FILES "${PROJECT_BINARY_DIR}/keirin.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

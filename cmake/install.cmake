# `cmake --install`: headers, library, plugins, the program, and files for CMake and pkg-config.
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
set(search_path "$ORIGIN" "$ORIGIN/${library_from_program}")
# INSTALL_RPATH_USE_LINK_PATH would leave this out when it lies inside the checkout.
if(EXISTS "${KEIRIN_ENVIRONMENT}/lib")
  list(APPEND search_path "${KEIRIN_ENVIRONMENT}/lib")
endif()
set_target_properties(keirin ${installed} PROPERTIES INSTALL_RPATH "${search_path}"
                                                     INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS keirin EXPORT keirin INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(TARGETS ${installed} LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
install(DIRECTORY include/keirin TYPE INCLUDE)

# Whatever links the library needs the C++ runtime that its dependencies do.
set(runtime_flags "")
if(EXISTS "${KEIRIN_ENVIRONMENT}/lib/libstdc++.so")
  set(runtime_options "-L${KEIRIN_ENVIRONMENT}/lib" "-Wl,-rpath,${KEIRIN_ENVIRONMENT}/lib")
  target_link_options(keirin INTERFACE "$<INSTALL_INTERFACE:${runtime_options}>")
  list(JOIN runtime_options " " runtime_flags)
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
Libs: -L${libdir} -lkeirin @runtime_flags@
]])
install(FILES "${PROJECT_BINARY_DIR}/keirin.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

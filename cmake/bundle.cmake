# Run by `cmake --install`. Copies into `library_folder`/keirin the shared libraries that `binaries`
# load from outside the system's folders, unless their names match `leave_out`.
get_filename_component(destination "${library_folder}/keirin" ABSOLUTE
                       BASE_DIR "${CMAKE_INSTALL_PREFIX}")
file(GET_RUNTIME_DEPENDENCIES MODULES ${binaries}
     RESOLVED_DEPENDENCIES_VAR libraries UNRESOLVED_DEPENDENCIES_VAR left_to_the_loader
     PRE_EXCLUDE_REGEXES ${leave_out} POST_EXCLUDE_REGEXES "^(/usr)?/lib(64)?/")
foreach(library IN LISTS libraries)
  # One file, under the name that the loader asks for, since a wheel cannot hold links.
  cmake_path(GET library FILENAME name)
  file(REAL_PATH "${library}" real_file)
  file(INSTALL "${real_file}" DESTINATION "${destination}" RENAME "${name}" USE_SOURCE_PERMISSIONS)
endforeach()

# The plugin sees only the public headers. It links no OpenMP runtime of its own, so that its calls
# to set the thread count reach the one that oneDNN uses, whichever compiler built that.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(keirin_onednn MODULE ${sources})
target_include_directories(keirin_onednn PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(keirin_onednn PRIVATE keirin DNNL::dnnl fmt::fmt)
target_precompile_headers(keirin_onednn PRIVATE ${precompiled_headers})

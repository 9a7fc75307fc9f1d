// Writing a file all at once, so that a full disk leaves what was there.
#pragma once

#include <string>

namespace keirin::cli {

/// Throws what `write_whole_file` would, as far as that can be known. It changes nothing.
void require_writable(const std::string& path);

/// A device, a pipe, or an open descriptor such as standard output, even if that leads to a file.
bool is_stream(const std::string& path);

/// Reserves the room, and then writes in place. A stream is appended to.
void write_whole_file(const std::string& path, std::string_view text);

}  // namespace keirin::cli

// Writing a file all at once, so that a failure leaves what was there.
#pragma once

#include <string>

namespace keirin::cli {

/// Throws what `write_whole_file` would, as far as that can be known. It changes nothing.
void require_writable(const std::string& path);

/// Writes beside the file, and renames. A device or a pipe is simply written to.
void write_whole_file(const std::string& path, std::string_view text);

}  // namespace keirin::cli

// What must hold of each of our parsers on any bytes: it refuses them with its own kind of error,
// or what it read can be written and read again unchanged.
#pragma once

#include <string_view>

namespace keirin::test {

/// `parser` is the name of a folder of tests/fuzz/inputs. Returns whether it accepted the bytes,
/// and throws if it is at fault.
bool check_parser(std::string_view parser, std::string_view bytes);

}  // namespace keirin::test

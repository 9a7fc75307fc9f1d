// libFuzzer's entry point. KEIRIN_FUZZ_PARSER names the parser.
#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/parsers.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const parser = std::getenv("KEIRIN_FUZZ_PARSER");
  keirin::test::check_parser(parser != nullptr ? parser : "batch",
                             {reinterpret_cast<const char*>(data), size});
  return 0;
}

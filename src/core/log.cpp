#include "src/core/log.hpp"

#include <cstdio>
#include <cstdlib>

namespace keirin::detail {

Log::Log(LogSink sink) : sink_(std::move(sink)) {
  if (sink_) return;
  if (std::getenv("KEIRIN_LOG") == nullptr) most_detailed_ = LogLevel::warning;
  sink_ = [](LogLevel level, std::string_view line) {
    std::fprintf(stderr, "keirin: %s%.*s\n", level == LogLevel::warning ? "warning: " : "",
                 static_cast<int>(line.size()), line.data());
  };
}

}  // namespace keirin::detail

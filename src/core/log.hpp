// Where a runtime's messages go.
#pragma once

#include <keirin/runtime.hpp>

namespace keirin::detail {

class Log {
 public:
  /// Drops every line.
  Log() = default;
  /// Without a sink, lines go to standard error.
  explicit Log(LogSink sink);

  /// Calls `make_line` only if someone will read the line.
  template <class MakeLine>
  void write(LogLevel level, const MakeLine& make_line) const {
    if (sink_ && level <= most_detailed_) sink_(level, make_line());
  }

 private:
  LogSink sink_;
  LogLevel most_detailed_ = LogLevel::info;
};

}  // namespace keirin::detail

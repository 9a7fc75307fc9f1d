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
    if (is_on(level)) sink_(level, make_line());
  }
  bool is_on(LogLevel level) const { return sink_ && level <= most_detailed_; }

 private:
  LogSink sink_;
  LogLevel most_detailed_ = LogLevel::info;
};

}  // namespace keirin::detail

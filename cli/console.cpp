#include "cli/console.hpp"

#include <fmt/format.h>

#include <ostream>
#include <system_error>

namespace keirin::cli {

void Console::erase_bar() {
  if (bar_shown_) errors_ << "\r\x1b[K" << std::flush;
  bar_shown_ = false;
}

void Console::print(std::string_view lines) {
  std::unique_lock errors_lock(mutex_);
  erase_bar();
  errors_lock.unlock();
  const std::scoped_lock lock(output_mutex_);
  if (!(output_ << lines << '\n' << std::flush)) {
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
  }
}

void Console::complain(std::string_view message) {
  const std::scoped_lock lock(mutex_);
  erase_bar();
  errors_ << "keirin: " << message << '\n';
}

void Console::warn(const std::string& message) {
  std::unique_lock lock(mutex_);
  const bool first = warned_.insert(message).second;
  lock.unlock();
  if (first) complain("warning: " + message);
}

void Console::progress(std::size_t done, std::size_t total) {
  constexpr std::size_t width = 40;
  if (!draws_progress_) return;
  const std::scoped_lock lock(mutex_);
  const std::string bar(width * done / total, '#');
  errors_ << fmt::format("\r[{:{}}] {}/{}", bar, width, done, total) << std::flush;
  bar_shown_ = true;
}

}  // namespace keirin::cli

// Where a command writes: results, warnings and a progress bar.
#pragma once

#include <iosfwd>
#include <mutex>
#include <set>
#include <string>

namespace keirin::cli {

/// Safe to use from many threads. The bar is taken down before anything else is written.
class Console {
 public:
  Console(std::ostream& output, std::ostream& errors, bool errors_go_to_terminal)
      : output_(output), errors_(errors), draws_progress_(errors_go_to_terminal) {}

  /// Flushes, so that the lines before a crash are not lost. Throws if they cannot be written.
  void print(std::string_view lines);
  void complain(std::string_view message);
  /// Says each thing only once.
  void warn(const std::string& message);
  void progress(std::size_t done, std::size_t total);

 private:
  void erase_bar();

  std::ostream& output_;
  std::ostream& errors_;
  bool draws_progress_;
  bool bar_shown_ = false;
  std::set<std::string> warned_;
  std::mutex mutex_;
  std::mutex output_mutex_;  ///< Apart, so that an output that nobody reads holds up no complaint.
};

}  // namespace keirin::cli

// Doing one last thing when a signal, such as Ctrl-C's, is about to end the process.
#pragma once

#include <csignal>
#include <functional>
#include <thread>
#include <vector>

namespace keirin::cli {

/// While it lives, such a signal has `action` called on another thread, and then ends the process
/// as it would have. Only one of these may live at a time.
class OnInterruption {
 public:
  explicit OnInterruption(const std::function<void()>& action);
  OnInterruption(const OnInterruption&) = delete;
  OnInterruption& operator=(const OnInterruption&) = delete;
  ~OnInterruption();

 private:
  std::vector<int> handled_;
  std::thread watcher_;
};

}  // namespace keirin::cli

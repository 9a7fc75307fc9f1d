// All the races that a runtime knows of: its own, its store's and those of shipped stores.
#pragma once

#include <atomic>
#include <deque>

#include "src/core/fork.hpp"
#include "src/core/log.hpp"

namespace keirin::detail {

/// Never fails: a store in trouble gives one warning, and counts as empty.
class Archive {
 public:
  /// An empty `path` is no store.
  Archive(const std::string& path, const std::vector<std::string>& shipped, Log log);

  /// Whether a store's file was there at the start, or has been read or written since. Until then
  /// the heuristic does not look, which would cost a system call for each piece.
  bool has_file() const { return has_file_; }
  /// Changes whenever a race goes into the store.
  int generation() const { return generation_; }
  /// Held during a race, since two at once would spoil each other's times.
  LongMutex& track() { return track_; }

  /// The user's own come before shipped ones, and within a store the latest added come first.
  std::vector<Race> stored(const Race& key);
  /// With those that this runtime has run but could not store.
  std::vector<Race> known(const Race& key);
  void remember(const Race& race);

 private:
  struct Source {
    Source(const std::string& path, bool read_only) : store(path, read_only) {}

    Store store;
    std::atomic<bool> has_warned = false;
  };

  /// False if `work` failed.
  bool attempt(Source& source, const std::function<void()>& work) const;

  Log log_;
  bool has_own_store_;
  std::deque<Source> sources_;  ///< The user's own first.
  std::atomic<bool> has_file_ = false;
  std::atomic<int> generation_ = 0;
  LongMutex track_;
  BriefMutex unstored_mutex_;
  std::deque<Race> unstored_;  ///< The latest first.
};

}  // namespace keirin::detail

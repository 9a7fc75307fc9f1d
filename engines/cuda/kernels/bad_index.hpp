// How a gather tells the host of an index outside its axis.
//
// A run returns before the GPU has read the indices, so it cannot throw for them. The kernel stores
// such an index in a word of the host's memory instead, and a later call finds it there.
#pragma once

#include <atomic>
#include <keirin/error.hpp>
#include <memory>
#include <string>

namespace keirin::cuda_plugin {

class BadIndex {
 public:
  /// What the word holds otherwise. A kernel stores an index of this value as the next higher one.
  static constexpr std::int64_t none = INT64_MIN;

  /// The GPU must be able to write the word, if any gather is to run on it.
  explicit BadIndex(std::shared_ptr<std::int64_t> word = std::make_shared<std::int64_t>())
      : word_(std::move(word)) {
    *word_ = none;
  }

  std::int64_t* word() const { return word_.get(); }

  /// Throws if a kernel has stored an index since the last call.
  void report() const {
    if (std::atomic_ref(*word_).load() == none) return;
    const std::int64_t index = std::atomic_ref(*word_).exchange(none);
    if (index == none) return;
    throw Error(ErrorCode::invalid_argument, "gather: index " + std::to_string(index) +
                                                 " of an earlier run is outside its axis");
  }

 private:
  std::shared_ptr<std::int64_t> word_;
};

}  // namespace keirin::cuda_plugin

// A State: what a model carries from one call to the next, such as a decoder's cache.
#pragma once

#include <keirin/tensor.hpp>
#include <map>
#include <memory>

namespace KEIRIN_API keirin {

namespace detail {
class StateData;
}

struct StateOptions {
  /// Each input that the state supplies, with the output that gives its next value. By default,
  /// each `past` or `past_key_values` goes with the `present` of the same name.
  std::map<std::string, std::string> pairs = {};
  /// f16 or bf16, to keep the caches in a narrower type than the model declares.
  std::optional<Type> type = {};
};

/// `Model::new_state` makes one, and `CallOptions::state` hands it to that model's calls:
///
///   State state = model.new_state();
///   model.run({{"input_ids", prompt}, {"attention_mask", mask}}, {.state = &state});
///   model.run({{"input_ids", next}, {"attention_mask", longer}}, {.state = &state});
///
/// A pair with an open axis of its own is a cache. It starts empty, grows along that axis and is
/// written in place. Any other pair starts as zeros. A call that fails leaves the state as it was,
/// and calls that share one take turns. A copy has its own memory.
class State {
 public:
  State(const State& other);
  State& operator=(const State& other);
  ~State();

  /// The positions that its longest cache holds.
  std::int64_t length() const;
  /// Keeps only the first positions. With 0 it is as new. Any other length needs a state that
  /// consists of caches of one length.
  void truncate(std::int64_t length);
  /// What it takes of the host's memory, with its room to grow.
  std::size_t bytes() const;

 private:
  friend class detail::StateData;
  explicit State(std::unique_ptr<detail::StateData> data);

  std::unique_ptr<detail::StateData> data_;
};

}  // namespace keirin

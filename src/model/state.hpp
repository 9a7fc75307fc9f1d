// The buffers of a State, and how it lends them to a call.
//
// A cache lies at the start of a longer buffer. A call writes only beyond it, and the cache's
// length changes once the call has succeeded. So a failure has nothing to undo, and cutting back
// costs nothing. A model that does anything but append gives a new array, which takes the buffer's
// place.
#pragma once

#include "src/core/fork.hpp"
#include "src/model/pairs.hpp"

namespace keirin::detail {

/// Some positions of a row-major array along one axis, followed by zeros up to `capacity`.
Array copy_of_positions(const Array& array, int axis, std::int64_t first, std::int64_t count,
                        std::int64_t capacity);

class StateData {
 public:
  /// What a call has been lent.
  struct Loan {
    bool is_in_place = false;
    Array lengths = {};      ///< The last input of a stage that works in place: see `adapted`.
    std::string doubt = {};  ///< What to add to an error, about sizes that it had to guess.
    std::int64_t total = 0;  ///< The positions that caches with slack will hold after the call.
  };

  StateData(std::shared_ptr<const Signature> signature, const StateOptions& options);
  StateData(const StateData& other);
  StateData& operator=(const StateData&) = delete;
  ~StateData() = default;

  static State wrap(std::unique_ptr<StateData> data) { return State(std::move(data)); }
  static StateData& of(State& state) { return *state.data_; }

  const Signature& signature() const { return *signature_; }
  const std::vector<Pair>& pairs() const { return pairs_; }

  /// Adds its arrays to a call's inputs, which are by their positions in the signature. In place
  /// they are the whole buffers, for a stage that is `adapted`.
  Loan lend(std::span<std::optional<Array>> inputs, bool in_place);
  /// Throws if the output of a pair differs from its input in more than a cache's length.
  void check(std::span<const std::optional<Array>> inputs, std::span<const Array> outputs) const;
  /// Takes the output of each pair. In place, their lengths follow them.
  void keep(const Loan& loan, std::span<Array> outputs) noexcept;

  std::int64_t length() const;
  void truncate(std::int64_t kept);
  std::size_t bytes() const;

  /// Hold it to use any member but `signature` and `pairs`.
  mutable LongMutex mutex;

 private:
  struct Held {
    std::optional<Array> buffer = {};  ///< None before the first call.
    std::int64_t length = 0;
    bool is_growing = false;  ///< It grew in the last call, so it gets room before the next.
  };

  std::int64_t capacity_of(std::size_t index) const;
  void resize(std::size_t index, std::int64_t capacity);
  Array first_array(const Pair& pair, std::span<const std::optional<Array>> inputs) const;
  /// Gives the caches that have slack room for the mask's positions.
  void fit_mask(Array& mask, Loan& loan);

  std::shared_ptr<const Signature> signature_;
  std::vector<Pair> pairs_;
  std::optional<Type> narrow_type_;
  std::vector<Held> held_;  ///< For each pair.
};

}  // namespace keirin::detail

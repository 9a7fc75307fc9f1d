// What attention and its gradient share: which keys each query sees, and how.
//
// The queries of all heads are the rows of one matrix, in the order (batch, head, position). The
// heads that share a key head are neighbours, so a key head serves one range of rows: its group.
#pragma once

#include "engines/cpu/attention/row_kernels.hpp"
#include "engines/cpu/gemm/blocking.hpp"

namespace keirin::engines {

/// A tensor shaped like the queries, the keys or the mask, with one row for each query or key.
inline const GridAxes by_position = {{0, 1, 2}, {3}};

class Scores {
 public:
  Scores(const Problem& problem, const Attention& attention, InstructionSet set);

  /// How many keys of a key head are valid in this run.
  std::int64_t length(const Arguments& arguments, std::int64_t head) const;
  /// The keys among `block` that any of these rows sees. They are its first ones.
  Range visible(Range rows, Range block, std::int64_t length) const;

  /// Calls `body(index, row)` for each row of `products`. `buffer` is as large, and for the mask.
  template <class Body>
  void for_each_row(const Arguments& arguments, Range rows, Range block, std::int64_t length,
                    Block products, float* buffer, const Body& body) const {
    const Rect rect = {rows.begin, rows.size(), block.begin, block.size()};
    const ConstBlock mask = mask_ ? mask_->view(arguments.get(Role::mask), rect, buffer) : Block{};
    for (std::int64_t index = 0; index < rows.size(); ++index) {
      const std::int64_t row = rows.begin + index;
      body(index, ScoreRow{products.row(index), mask.row(index), scale_,
                           visible({row, row + 1}, block, length).size(), block.size(),
                           mask_ && mask_->type() == boolean});
    }
  }

  /// Whether a product over a block of keys may take in one that a query does not see.
  bool can_hide() const { return mask_ || causal_ != Causal::none; }

  /// The keys to pack at a time, if a key takes this many floats.
  std::int64_t block_keys(std::int64_t floats_per_key, const DeviceFacts& device) const;
  /// Into how many tasks to cut each group's rows.
  std::int64_t row_parts(const Request& request) const;
  Range rows(std::int64_t head, std::int64_t parts, std::int64_t part) const;
  std::int64_t most_rows(std::int64_t parts) const;
  /// 1 if the work is too small to share.
  int threads(const Request& request) const { return tasks(request) > 1 ? request.threads : 1; }

  std::int64_t key_heads;  ///< In the whole batch.
  std::int64_t group_rows;
  std::int64_t keys;
  std::int64_t features;
  std::int64_t value_features;

 private:
  std::int64_t tasks(const Request& request) const;

  std::int64_t queries_;
  std::int64_t heads_per_batch_;
  std::int64_t length_stride_ = 0;
  float scale_;
  Causal causal_;
  std::optional<Grid> mask_;
};

/// The rows that go through both products together, so that their scores stay in L1.
inline constexpr std::int64_t strip_rows = 12;

}  // namespace keirin::engines

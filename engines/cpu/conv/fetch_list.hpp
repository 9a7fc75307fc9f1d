// Pieces of memory that a task will soon need, dealt out to its products as `Product::upcoming`.
#pragma once

#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {

class FetchList {
 public:
  /// Pieces beyond the list's room are left to the processor.
  void add(std::span<const std::byte> piece) {
    if (piece.empty() || end_ == pieces_.size()) return;
    pieces_[end_++] = piece;
    bytes_ += std::ssize(piece);
  }

  bool is_done() const { return next_ == end_; }

  /// The next product's share, which never reaches beyond one piece. The list must not be done.
  std::span<const std::byte> take(std::int64_t products_left) {
    std::span<const std::byte>& piece = pieces_[next_];
    const std::int64_t shares =
        std::max<std::int64_t>(1, products_left * std::ssize(piece) / bytes_);
    const std::span<const std::byte> share = piece.first(ceil_div(std::ssize(piece), shares));
    piece = piece.subspan(share.size());
    bytes_ -= std::ssize(share);
    if (piece.empty()) ++next_;
    return share;
  }

 private:
  std::array<std::span<const std::byte>, 32> pieces_;
  std::size_t next_ = 0;
  std::size_t end_ = 0;
  std::int64_t bytes_ = 0;
};

}  // namespace keirin::engines

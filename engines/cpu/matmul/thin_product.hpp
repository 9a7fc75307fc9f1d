// The loops of a matmul in which a few rows meet a large right factor. That factor is read once,
// so nothing is blocked for its sake: a task takes all the rows, and a run of columns.
#pragma once

#include "engines/cpu/gemm/split_sums.hpp"
#include "engines/cpu/matmul/matrices.hpp"
#include "engines/cpu/simd/source.hpp"

namespace keirin::engines {

class ThinProduct {
 public:
  /// The depth is cut only at multiples of this.
  static constexpr std::int64_t depth_unit = 256;

  virtual ~ThinProduct() = default;

  std::size_t workspace() const { return split_.workspace(); }
  void run(Context context) const;

 protected:
  struct Terms {
    std::int64_t column_unit;  ///< The columns are cut only at multiples of this.
    std::int64_t most_depth;   ///< Of a piece.
    std::int64_t room_floats = 0;
  };

  struct Piece {
    std::int64_t batch;
    Range columns;
    Range depth;
    ConstBlock left;  ///< All the rows, from the start of `depth`.
    Block sums;       ///< With room for whole units of columns.
    float* room;      ///< The worker's own.
  };

  /// The operand in `left_role` stands for the matrices' x.
  ThinProduct(const Matrices& matrices, Role left_role, const Terms& terms, const Request& request);

  std::int64_t rows() const { return rows_; }

 private:
  /// Adds the piece's products to its sums.
  virtual void add_products(const Context& context, const Piece& piece) const = 0;

  void run_task(const Context& context, std::int64_t index, int worker) const;

  Source left_;
  Epilogue epilogue_;
  const TileKernels& kernels_;
  Terms terms_;
  std::int64_t batches_;
  std::int64_t rows_;
  std::int64_t depth_;
  std::int64_t columns_;
  std::int64_t column_blocks_ = 1;
  int threads_ = 1;
  Scratch scratch_;
  SplitSums split_;
  std::int64_t left_at_ = 0;
  std::int64_t sums_at_ = 0;
  std::int64_t room_at_ = 0;
};

}  // namespace keirin::engines

// Getting the columns of a right factor into panels.
#pragma once

#include "engines/cpu/gemm/contraction.hpp"
#include "engines/cpu/simd/source.hpp"

namespace keirin::engines {

/// The weights, packed whole as [batch][panel][step]. Rows come in parts of `part_depth`, one
/// for each tap of a convolution, and each part is padded to whole steps.
std::unique_ptr<RightFactor> packed_weights(const Problem& problem, const BatchAxes& axes,
                                            std::int64_t part_depth, InstructionSet set,
                                            Arithmetic arithmetic);

/// A factor that each task packs for itself, a depth block at a time.
class StreamedFactor : public RightFactor {
 public:
  void set_terms(BlockingTerms& terms) const override;
  void reserve(const Blocking& blocking, Scratch& scratch) override;
  RightBlock panels(const Task& task, const DepthBlock& block) const override;

 protected:
  /// `by_panels` reads down the columns rather than along the rows, for a transposed matrix.
  StreamedFactor(const TileKernels& kernels, std::int64_t depth, bool by_panels)
      : kernels_(kernels), depth_(depth), by_panels_(by_panels) {}

  /// A piece of the task's matrix as floats: where it lies, or loaded into `room`.
  virtual ConstBlock floats(const Task& task, const Rect& rect, Block room) const = 0;
  std::int64_t depth() const { return depth_; }
  const TileKernels& kernels() const { return kernels_; }

 private:
  const TileKernels& kernels_;
  std::int64_t depth_;
  bool by_panels_;
  std::int64_t piece_rows_ = 0;
  std::int64_t piece_columns_ = 0;
  std::int64_t room_at_ = 0;
  std::int64_t panels_at_ = 0;
};

/// The columns of a matrix that changes from run to run, against `left_rows` rows.
std::unique_ptr<RightFactor> matrix_columns(const Problem& problem, Role role,
                                            const BatchAxes& axes, std::int64_t left_rows,
                                            InstructionSet set, Arithmetic arithmetic);

}  // namespace keirin::engines

// A batch of matrix products on the tile: the blocked loops that matmul, direct convolution and
// their gradients share. They differ in where their factors come from.
#pragma once

#include "engines/cpu/gemm/blocking.hpp"
#include "engines/cpu/gemm/product_epilogue.hpp"

namespace keirin::engines {

/// For a left factor whose rows are not evenly spaced: `Rows::offsets` and `Rows::segments`.
struct RowTables {
  std::vector<std::int64_t> offsets = {};
  std::vector<std::int64_t> segments = {};
};

/// One task, as it runs.
struct Task : TaskExtent {
  const Context& context;
  std::byte* scratch;
  const RowTables* tables = nullptr;
  bool streams = false;  ///< Its result is too large for the caches.

  template <class T = std::byte>
  T* at(std::int64_t offset) const {
    return reinterpret_cast<T*>(scratch + offset);
  }
};

class Factor {
 public:
  virtual ~Factor() = default;
  virtual void set_terms(BlockingTerms& terms) const = 0;
  /// Called once the blocking is chosen.
  virtual void reserve(const Blocking& /*blocking*/, Scratch& /*scratch*/) {}
};

struct LeftRows : Rows {
  LeastMagnitude least = {};  ///< It may leave out what an earlier depth block has told.
};

class LeftFactor : public Factor {
 public:
  /// Made when the kernel is built, and handed to each task.
  virtual RowTables tables() const { return {}; }
  /// A task asks for its depth blocks in order.
  virtual LeftRows rows(const Task& task, const DepthBlock& block) const = 0;
  /// What is read soon after these rows, if that is one piece of memory.
  virtual std::span<const std::byte> upcoming(const Task& /*task*/, const Rows& /*rows*/) const {
    return {};
  }
  /// For byte quads: what stands for zero in the rows.
  virtual std::int32_t stored_zero(const Arguments& /*arguments*/) const { return 0; }
};

struct RightBlock : Panels {
  /// Of a factor that is packed whole.
  const std::byte* end = nullptr;
  /// The rows of the next depth block, of a factor that is not packed whole.
  std::span<const std::byte> next_rows = {};
  Corrections corrections = {};
  LeastMagnitude least = {};
  bool is_finite = false;  ///< Known to be, so that its products with zeros are zeros.
};

class RightFactor : public Factor {
 public:
  virtual RightBlock panels(const Task& task, const DepthBlock& block) const = 0;
  /// For a factor that is packed whole, before the kernel runs.
  virtual std::optional<Packing> packing() const { return {}; }
  virtual void pack(const Context& /*context*/) const {}
  /// Whether the packing keeps every bit of w, so that `unpack` can write it back.
  virtual bool is_lossless() const { return false; }
  virtual void unpack(const Context& /*context*/) const {}
  /// For byte quads whose zero may not be 0: the sum of each of the task's columns.
  virtual const std::int32_t* column_sums(const Task& /*task*/) const { return nullptr; }
};

/// What the blocking is to assume. See reblocking.hpp.
enum class Premise : std::uint8_t {
  usual,
  cold_right,   ///< The right factor comes from memory, so few tasks should share a panel.
  cold_left,    ///< Likewise for the left factor and its rows.
  short_depth,  ///< Picking up partial sums costs less than reading panels from L2.
};

struct ContractionParts {
  const Problem& problem;
  BatchAxes result_axes;
  ProductShape shape;
  Arithmetic arithmetic;
  std::unique_ptr<LeftFactor> left;
  std::unique_ptr<RightFactor> right;
  std::optional<Premise> premise = {};  ///< With one, the config has its blocks' sizes as knobs.
  std::int64_t line_rows = 0;  ///< For a kernel that does lines of an image: the rows in each.
  /// If the batches are interleaved in memory: how many rows of all of them stay in the cache.
  std::int64_t interleaved_rows = 0;
};

/// The config of this contraction, with a Recipe as its detail.
Config contraction(ContractionParts parts, const Request& request);

}  // namespace keirin::engines

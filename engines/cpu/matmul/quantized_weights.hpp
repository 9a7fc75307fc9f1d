// Integer weights with their scales and zero points, as strips.
//
// Constant ones are packed, after a header that holds their format. Scales that came from a 16-bit
// checkpoint often lose nothing in 16 bits, and are then packed so, which saves a tenth of a strip.
//
// Others can be read where they lie if they are unsigned and run along
// the depth, since 32 bits of a column are then a word as they are. Each strip is transposed into
// the worker's room just before it is used.
#pragma once

#include "engines/cpu/matmul/matrices.hpp"
#include "engines/cpu/matmul/strip_kernels.hpp"

namespace keirin::engines {

class QuantizedWeights {
 public:
  /// The groups of a strip are the longest that divide this, the depth and the problem's own.
  static constexpr std::int64_t longest_group = 256;
  static std::int64_t group_depth(const Problem& matmul);
  /// The needs of an engine that multiplies floats by such weights, in groups that are multiples of
  /// `group_unit`.
  static std::vector<Need> needs(std::int64_t group_unit);

  QuantizedWeights(const Matrices& matrices, InstructionSet set);

  std::optional<Packing> packing() const { return packing_; }
  bool is_packed() const { return packing_.has_value(); }
  void pack(const Context& context) const;
  void unpack(const Context& context) const;

  const StripKernels& kernels() const { return kernels_; }
  std::int64_t strip_columns() const { return strip_vectors * set_.lanes(); }
  /// The size of the `room` that `strip` needs.
  std::int64_t room_floats() const;
  /// The strip that starts at this column, over a depth that is whole groups.
  Strip strip(const Context& context, std::int64_t batch, Range depth, std::int64_t column,
              float* room) const;

 private:
  StripFormat format_with(std::optional<Type> scale_type) const;
  /// The narrowest type that holds each of the scales.
  std::optional<Type> type_of_scales(const Context& context) const;
  std::byte* group_at(const Context& context, std::int64_t batch, std::int64_t step,
                      std::int64_t column) const;
  void pack_group(const Context& context, std::int64_t batch, std::int64_t step,
                  Range columns) const;
  Strip transposed_strip(const Context& context, std::int64_t batch, Range depth,
                         std::int64_t column, float* room) const;
  float shared_zero_point(const Context& context) const;

  InstructionSet set_;
  std::int64_t batches_;
  std::int64_t depth_;
  std::int64_t columns_;
  std::int64_t strips_;  ///< Of each matrix.
  std::int64_t group_depth_;
  Type type_;
  bool shares_zero_point_;         ///< All the weights have one, which joins the format's bias.
  SlotGrid values_;                ///< Without a packing, each word is one float of it.
  std::optional<SlotGrid> scale_;  ///< These two have a row for each group.
  std::optional<SlotGrid> zero_point_;
  StripFormat format_;  ///< With the scales in their own type.
  const StripKernels& kernels_;
  std::optional<Packing> packing_;
};

}  // namespace keirin::engines

// An input as a matrix, from which blocks are loaded as lanes of any kind.
#pragma once

#include "engines/cpu/simd/typed_pass.hpp"

namespace keirin::engines {

class TypedSource {
 public:
  TypedSource(const Problem& problem, Role role, const GridAxes& axes, Lanes lanes,
              InstructionSet set)
      : role_(role),
        width_(width_of(lanes)),
        grid_(as_lanes(problem[role], lanes_that_load(problem[role].type)), axes, set) {
    const Lanes loaded = lanes_that_load(problem[role].type);
    if (loaded != lanes) convert_ = conversion_kernel(loaded, lanes, set);
  }

  /// The floats of `view`'s buffer, for a rectangle of so many elements.
  static constexpr std::int64_t buffer_floats(std::int64_t elements) { return 3 * elements; }

  /// The rectangle where it lies if it needs no work, or else loaded into `buffer`.
  ConstBlock view(const Arguments& arguments, const Rect& rect, float* buffer) const {
    const void* const tensor = arguments.get(role_);
    if (convert_ == nullptr) return grid_.view(tensor, rect, buffer);
    const Block converted = {buffer, rect.columns * width_};
    const ConstBlock loaded = grid_.view(tensor, rect, converted.row(rect.rows));
    convert_({{Spread{loaded.data, loaded.pitch}}, converted, rect.rows, rect.columns, 0, 0});
    return converted;
  }

 private:
  Role role_;
  int width_;
  Grid grid_;
  PassKernel convert_ = nullptr;  ///< From lanes of one float, since nothing is narrowed.
};

}  // namespace keirin::engines

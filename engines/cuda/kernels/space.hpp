// Choosing how a kernel numbers its elements, and making the views that follow from that.
#pragma once

#include <keirin/problem.hpp>

#include "engines/cuda/kernels/device/view.hpp"

namespace keirin::cuda_plugin::kernels {

inline std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

/// An operand or a piece of the workspace, with a stride for each axis of some kernel's work.
struct Strided {
  int slot = View::absent;
  Type type = f32;
  Dims strides = Dims::filled(max_rank, 0);
  std::int64_t start = 0;
  /// How many neighbours along each axis share an element.
  Dims groups = Dims::filled(max_rank, 1);
  /// The bitwise or of the strides that the kernel adds by itself. They bear on alignment.
  std::int64_t own_strides = 0;

  bool present() const { return slot != View::absent; }
  bool is_grouped() const { return groups.product() != 1; }
  bool suits_vectors() const {
    return 8 <= bits_of(type) && bits_of(type) <= 32 && type != boolean && !is_grouped();
  }
  /// The same, with this axis left to the kernel.
  Strided without(int axis) const;
};

using Tensors = std::vector<Strided>;

/// Along an axis of one element the stride is 0, so the operand broadcasts.
Strided operand_in(const Problem& problem, int slot);
/// It is absent if the problem has no such role.
Strided operand(const Problem& problem, Role role);
/// An operand each of whose dimensions divides that of `whole`.
Strided operand_over(const Problem& problem, Role role, const Dims& whole);

/// The axes of more or fewer than one element, from outermost to innermost in the tensor's memory.
Dims memory_order(const Dims& dims, const Strided& tensor);
/// The longest tail of `axes` that each of the tensors walks with a single stride.
Dims even_tail(const Dims& dims, const Dims& axes, const Tensors& tensors);
Dims joined(Dims first, const Dims& second);
/// The axes, in their order, less those in `dropped`.
Dims except(const Dims& axes, const Dims& dropped);

/// A numbering of elements.
struct Space {
  Dims dims;
  Dims order;      ///< From outermost to innermost. It may lack axes of one element.
  Dims line = {};  ///< The neighbours in `order` that runs lie along. With none, they are of one.
  /// The kernel makes its own runs, of neighbours, in place of those of `runs`.
  bool has_own_runs = false;

  std::int64_t elements() const { return extent_of(dims, order); }
  Runs runs() const;
  Coordinate coordinate(int axis) const;
  View view(const Strided& tensor) const;
};

/// In the order of the first tensor's memory, with runs along the innermost line that is long
/// enough. No run crosses the axis `fixed`.
Space streaming_space(const Dims& dims, const Tensors& tensors, int fixed = -1);

}  // namespace keirin::cuda_plugin::kernels

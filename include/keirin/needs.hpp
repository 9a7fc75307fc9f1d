// Needs that many engines share. A need about a role holds when the problem lacks that role.
#pragma once

#include <keirin/engine.hpp>

namespace KEIRIN_API keirin {
namespace needs {

/// Every operand fits. A refusal gives the type and the role of the first that does not.
Need operands(std::string name, const std::function<bool(const Problem&, const Operand&)>& fits);
/// Every operand has one of these types.
Need types(std::vector<Type> allowed);
Need type(Role role, std::vector<Type> allowed);
/// Sums in f32, or of 8-bit products in s32, will do: no operand has 64 bits, and the operation
/// is neither a product of wider integers nor a reduction to integers.
Need single_precision();
Need layout(Role role, const Layout& layout);
/// Neighbours along this axis are neighbours in memory. A negative axis counts from the end.
Need unit_stride(Role role, int axis);
Need constant(Role role);
Need no_epilogue();
Need unquantized();

// For convolution, pooling and their gradients.
Need window(const Dims& size);
Need unstrided();
Need undilated();

}  // namespace needs
}  // namespace keirin

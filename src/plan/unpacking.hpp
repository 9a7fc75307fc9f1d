// Letting a constant go, once its packings hold every bit of it.
#pragma once

#include <keirin/graph.hpp>

#include "src/plan/call.hpp"

namespace keirin::detail {

/// A call that has packed a view of a constant as one operand, and whose kernel can unpack it.
struct PackedView {
  KernelCall call;
  int slot;
  std::size_t offset;  ///< Of the view in the constant.
  std::shared_ptr<void> packed;
  std::shared_ptr<const void> derivation;  ///< By which later plans find the packing.
};

/// Those that `Kernel::unpack` can write, if the call's kernel has that.
std::vector<int> unpackable_slots(const KernelCall& call);

/// Has the constant keep these in place of its bytes, if some of them hold each byte between them.
void keep_only_packed(const Constant& constant, std::vector<PackedView> views);

}  // namespace keirin::detail

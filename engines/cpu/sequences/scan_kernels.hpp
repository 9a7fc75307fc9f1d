// Running sums and products over a block. Each line is taken in order, so all kernels round alike.
#pragma once

#include "engines/cpu/simd/typed_pass.hpp"

namespace keirin::engines {

/// The same steps of several lines. `to` may be `from`.
struct ScanCall {
  ConstBlock from;
  Block to;
  std::int64_t lines;
  std::int64_t steps;
  float* totals;  ///< A lane for each line, with its total so far. The kernel updates them.
  bool exclusive;
  bool reverse;  ///< The block's last step comes first.
};

using ScanKernel = void (*)(const ScanCall&);

struct ScanKernels {
  ScanKernel along_rows;    ///< Each row is a line, and is taken an element at a time.
  ScanKernel down_columns;  ///< Each column is a line, and has a lane of a vector.
};

/// For lanes of f32, f64, s64 or u64.
ScanKernels scan_kernels(ReduceMode mode, Lanes lanes, InstructionSet set);

}  // namespace keirin::engines

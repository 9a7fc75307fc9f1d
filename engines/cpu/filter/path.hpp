// The ways to apply a filter to a problem's tensors: which sweeps, and what passes through scratch.
#pragma once

#include "engines/cpu/filter/axis_sweep.hpp"
#include "engines/cpu/filter/filtering.hpp"
#include "engines/cpu/filter/tiling.hpp"

namespace keirin::engines::filter {

enum class Method : std::uint8_t {
  separable,  ///< A sweep along each axis.
  direct,     ///< One sweep over whole windows.
  gather,     ///< One sweep with vectors along the rows, for planes and narrow pixels.
};

inline std::string name_of(Method method) {
  return std::array{"separable", "direct", "gather"}.at(static_cast<std::size_t>(method));
}

struct Path {
  Method method = Method::separable;
  Dims order = {};  ///< The axes that are swept, in turn.
  const FoldKernels* first = nullptr;
  const FoldKernels* later = nullptr;
  std::array<SweepKernel, filter_axes> sliding = {};  ///< For the axes on which that pays.
  bool stages_input = false;
  bool stages_indices = false;  ///< Those that a gradient reads.
  bool stages_result = false;
  TilingTerms tiling_terms = {};

  /// The problem as staging sees it. Floats would round an s32, so its bits pass for one.
  Problem as_staged(Problem problem) const;
};

inline Role input_of(const Problem& problem) { return problem.has(Role::x) ? Role::x : Role::dy; }

/// Best first.
std::vector<Path> paths_for(const FilterWork& work, const Request& request);

}  // namespace keirin::engines::filter

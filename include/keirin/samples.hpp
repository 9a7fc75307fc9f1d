// Inputs on which to try or time a model.
#pragma once

#include <keirin/model.hpp>

namespace KEIRIN_API keirin {

/// An array for each port that has no default, with the same values each time. Floats are normal,
/// and integers are below 100, like token ids. Going by the ports' names, masks are ones, token
/// types zeros, and positions count along the last axis.
///
/// `sizes` has one size for a dimension's name, or a whole shape for an input's. By default a batch
/// is 1, a sequence 128, a cache empty and an image 3 by 224 by 224.
Arrays sample_inputs(std::span<const ModelPort> ports,
                     const std::map<std::string, Dims>& sizes = {});

}  // namespace keirin

// NumPy's arrays through its C interface, which takes tens of nanoseconds where DLPack takes a
// microsecond. A decoder passes over a hundred arrays for each token.
#pragma once

#include "python/bindings.hpp"

namespace bindings {

/// Those of bf16, the 8-bit floats and the 4-bit integers are from ml_dtypes.
nb::handle numpy_dtype(Type type);

/// A NumPy array that looks at `data`, and keeps `owner` alive. 4-bit elements stay packed, as a
/// row of bytes.
nb::object numpy_view(void* data, const TensorSpec& spec, nb::handle owner, Access access);

/// A row-major view of whatever NumPy or DLPack can read, which is a copy only where it must be.
/// It is valid while `owner`, which this sets, is alive.
Array model_input(nb::handle object, std::string_view name, nb::object& owner);

/// A NumPy array that owns these elements. 4-bit ones get a byte each.
nb::object model_output(Array array);

}  // namespace bindings

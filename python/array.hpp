// Python's arrays as the library's memory, through DLPack and without copying.
#pragma once

#include <nanobind/ndarray.h>

#include "python/bindings.hpp"

namespace bindings {

/// The memory of an array, which stays alive for as long as this does.
struct Borrowed {
  nb::ndarray<nb::ro> memory;
  TensorSpec spec;  ///< Its strides may be negative.
};

/// Borrows what `object` exports. `subject` says what it is for, as in `run: input "x"`.
Borrowed array_from(nb::handle object, const std::string& subject, Access access = Access::read);

/// A Python object that keeps this memory alive.
nb::capsule owner_of(std::shared_ptr<void> memory);

/// A DLPack capsule that keeps the array's memory alive.
nb::object to_dlpack(const Array& array);

/// The row of bytes that holds 4-bit elements.
TensorSpec as_bytes(const TensorSpec& spec);

/// Refuses an array that does not lie as `spec` says. 4-bit elements come as bytes, packed.
void check_fits(const Borrowed& array, const TensorSpec& spec, const std::string& subject);

/// Refuses an array that is not on this GPU, or without one, in the host's memory.
void check_place(const Borrowed& array, std::optional<int> gpu, const std::string& subject);

}  // namespace bindings

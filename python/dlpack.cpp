#include "python/dlpack.hpp"

#include <nanobind/ndarray.h>

namespace bindings {
namespace {

/// The start of DLPack's DLManagedTensorVersioned, which is the same in all its versions.
struct VersionedHeader {
  std::array<std::uint32_t, 2> version;
  void* context;
  void (*deleter)(void*);
  std::uint64_t flags;
};

constexpr const char* versioned_capsule = "dltensor_versioned";
constexpr std::uint64_t is_copied_flag = 2;

std::optional<nb::object> unless_copied(const nb::object& capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), versioned_capsule) == 0) return capsule;
  const void* const header = PyCapsule_GetPointer(capsule.ptr(), versioned_capsule);
  if ((static_cast<const VersionedHeader*>(header)->flags & is_copied_flag) != 0)
    return std::nullopt;
  return capsule;
}

/// Whether the producer is from before `max_version` or `copy`.
bool lacks_arguments(const nb::python_error& error) {
  return error.matches(PyExc_TypeError) || error.matches(PyExc_NotImplementedError);
}

}  // namespace

std::optional<nb::object> export_in_place(nb::handle object) {
  const nb::object dlpack = nb::getattr(object, "__dlpack__", nb::none());
  if (dlpack.is_none()) return unless_copied(nb::borrow(object));
  const nb::tuple version = nb::make_tuple(1, 1);
  bool knows_copy = true;
  try {
    return unless_copied(dlpack("max_version"_a = version, "copy"_a = false));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    knows_copy = !lacks_arguments(error);
  }
  try {
    const nb::object capsule = dlpack("max_version"_a = version);
    return knows_copy ? std::nullopt : unless_copied(capsule);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    // A producer from before these arguments never copies. Nor do nanobind's other ways in, which
    // a PyTorch tensor that requires a gradient needs.
    return nb::borrow(object);
  }
}

nb::object export_to_stream(nb::handle object, std::uintptr_t stream) {
  const nb::object device = nb::getattr(object, "__dlpack_device__", nb::none());
  const int kind = device.is_none() ? 0 : nb::cast<int>(nb::int_(device()[0]));
  if (kind != nb::device::cuda::value && kind != nb::device::cuda_managed::value)
    return nb::borrow(object);
  // PyTorch exports a tensor that requires a gradient only once it is detached.
  const bool is_attached = nb::getattr(object, "requires_grad", nb::none()).is(Py_True);
  const nb::object dlpack =
      (is_attached ? object.attr("detach")() : nb::borrow(object)).attr("__dlpack__");
  const std::uintptr_t code = stream == 0 ? 1 : stream;  // DLPack's number for the default stream.
  try {
    return dlpack("stream"_a = code, "max_version"_a = nb::make_tuple(1, 1), "copy"_a = false);
  } catch (const nb::python_error& error) {
    if (!lacks_arguments(error)) throw;
    return dlpack("stream"_a = code);
  }
}

}  // namespace bindings

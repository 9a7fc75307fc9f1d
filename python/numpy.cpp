#include "python/numpy.hpp"

#define NPY_NO_DEPRECATED_API NPY_API_VERSION
#include <numpy/arrayobject.h>

#include "python/array.hpp"

namespace bindings {
namespace {

struct DtypeName {
  Type type;
  const char* module;
  const char* name;
};

/// NumPy's own come first, so that ml_dtypes is imported only for those who use it.
constexpr auto dtype_names = std::to_array<DtypeName>({
    {f32, "numpy", "float32"},
    {s64, "numpy", "int64"},
    {f16, "numpy", "float16"},
    {s32, "numpy", "int32"},
    {boolean, "numpy", "bool_"},
    {u8, "numpy", "uint8"},
    {s8, "numpy", "int8"},
    {f64, "numpy", "float64"},
    {s16, "numpy", "int16"},
    {u16, "numpy", "uint16"},
    {u32, "numpy", "uint32"},
    {u64, "numpy", "uint64"},
    {bf16, "ml_dtypes", "bfloat16"},
    {f8_e5m2, "ml_dtypes", "float8_e5m2"},
    {f8_e4m3, "ml_dtypes", "float8_e4m3fn"},
    {s4, "ml_dtypes", "int4"},
    {u4, "ml_dtypes", "uint4"},
});

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

PyArray_Descr* descriptor_of(Type type) {
  return reinterpret_cast<PyArray_Descr*>(numpy_dtype(type).ptr());
}

std::optional<Type> type_of(PyArray_Descr* dtype) {
  const int number = dtype->type_num == NPY_LONGLONG    ? NPY_INT64
                     : dtype->type_num == NPY_ULONGLONG ? NPY_UINT64
                                                        : dtype->type_num;
  for (const DtypeName& each : dtype_names) {
    if (descriptor_of(each.type)->type_num == number) return each.type;
  }
  return std::nullopt;
}

/// An element takes a byte or more here, whatever its type.
nb::object new_array(void* data, const TensorSpec& spec, nb::handle owner, Access access) {
  PyArray_Descr* const dtype = descriptor_of(spec.type);
  Dims strides = spec.strides;
  for (std::int64_t& stride : strides) stride *= PyDataType_ELSIZE(dtype);
  Py_INCREF(dtype);
  nb::object array = checked(
      PyArray_NewFromDescr(&PyArray_Type, dtype, spec.rank(), spec.dims.begin(), strides.begin(),
                           data, access == Access::written ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (owner && PyArray_SetBaseObject(as_array(array), owner.inc_ref().ptr()) < 0) {
    throw nb::python_error();
  }
  return array;
}

std::string subject_of(std::string_view name) { return "input \"" + std::string(name) + '"'; }

/// For what NumPy cannot read, such as PyTorch's bf16 and its tensors that require a gradient.
nb::object through_dlpack(nb::handle object, std::string_view name) {
  // DLPack would drop the sign that PyTorch keeps in a flag.
  const nb::object resolved =
      nb::hasattr(object, "resolve_neg") ? object.attr("resolve_neg")() : nb::borrow(object);
  const auto held = std::make_shared<Borrowed>(array_from(resolved, subject_of(name)));
  check_place(*held, std::nullopt, subject_of(name));
  return new_array(const_cast<void*>(held->memory.data()), held->spec, owner_of(held),
                   Access::read);
}

nb::object to_numpy(nb::handle object, std::string_view name) {
  if (PyArray_Check(object.ptr())) return nb::borrow(object);
  try {
    nb::object array = checked(PyArray_FROM_O(object.ptr()));
    if (!PyArray_ISOBJECT(as_array(array)) || !nb::hasattr(object, "__dlpack__")) return array;
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw;
    if (!nb::hasattr(object, "__dlpack__")) {
      refuse(subject_of(name) + " cannot be read as an array: " + nb::str(error.value()).c_str());
    }
  }
  return through_dlpack(object, name);
}

Array packed(const Array& wide) {
  const Array result = Array::allocate(wide.spec.type, wide.spec.dims);
  const auto* const from = wide.data<std::uint8_t>();
  for (std::int64_t at = 0, count = wide.spec.elements(); at < count; at += 2) {
    const int high = at + 1 < count ? from[at + 1] : 0;
    result.data<std::uint8_t>()[at / 2] = (from[at] & 15) | high << 4;
  }
  return result;
}

Array unpacked(const Array& narrow) {
  Array result = Array::allocate(u8, narrow.spec.dims);
  result.spec.type = narrow.spec.type;
  for (std::int64_t at = 0, count = narrow.spec.elements(); at < count; ++at) {
    result.data<std::uint8_t>()[at] = narrow.data<std::uint8_t>()[at / 2] >> (at % 2 * 4) & 15;
  }
  return result;
}

}  // namespace

nb::handle numpy_dtype(Type type) {
  static std::array<nb::handle, dtype_names.size()> dtypes;  // Never freed, as modules are not.
  nb::handle& dtype = dtypes[static_cast<std::size_t>(type)];
  if (!dtype) {
    import_numpy();
    const DtypeName& names = *std::ranges::find(dtype_names, type, &DtypeName::type);
    const nb::object scalar_type = nb::module_::import_(names.module).attr(names.name);
    dtype = nb::module_::import_("numpy").attr("dtype")(scalar_type).release();
  }
  return dtype;
}

nb::object numpy_view(void* data, const TensorSpec& spec, nb::handle owner, Access access) {
  return new_array(data, bits_of(spec.type) < 8 ? as_bytes(spec) : spec, owner, access);
}

Array model_input(nb::handle object, std::string_view name, nb::object& owner) {
  import_numpy();
  owner = to_numpy(object, name);
  const std::optional<Type> type = type_of(PyArray_DESCR(as_array(owner)));
  if (!type) {
    refuse(subject_of(name) + " needs a type that Keirin has, got " +
           nb::str(nb::getattr(owner, "dtype")).c_str());
  }
  const std::size_t rank = PyArray_NDIM(as_array(owner));
  if (rank > max_rank) {
    refuse(subject_of(name) + " needs at most " + text_of(max_rank) + " axes, got " +
           text_of(rank));
  }
  if (!PyArray_ISCARRAY_RO(as_array(owner))) {
    PyArray_Descr* const dtype = descriptor_of(*type);
    Py_INCREF(dtype);
    owner = checked(PyArray_FromArray(as_array(owner), dtype, NPY_ARRAY_CARRAY_RO));
  }
  const Dims dims(std::span<const std::int64_t>(PyArray_DIMS(as_array(owner)), rank));
  const Array array = Array::borrow(*type, dims, PyArray_DATA(as_array(owner)));
  return bits_of(*type) < 8 ? packed(array) : array;
}

nb::object model_output(Array array) {
  if (bits_of(array.spec.type) < 8) array = unpacked(array);
  return new_array(array.memory.get(), array.spec, owner_of(array.memory), Access::written);
}

}  // namespace bindings

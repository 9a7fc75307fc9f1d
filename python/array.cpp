#include "python/array.hpp"

#include "python/dlpack.hpp"

namespace bindings {
namespace {

using Code = nb::dlpack::dtype_code;

struct TypeNames {
  Type type;
  Code code;
  /// For a type that NumPy has only from ml_dtypes, and so will not pass through DLPack. Such
  /// arrays cross as unsigned integers.
  const char* in_ml_dtypes = nullptr;
};

constexpr std::array<TypeNames, 15> type_names = {{
    {f32, Code::Float},
    {f64, Code::Float},
    {f16, Code::Float},
    {bf16, Code::Bfloat, "bfloat16"},
    {f8_e5m2, Code::Float8_E5M2, "float8_e5m2"},
    {f8_e4m3, Code::Float8_E4M3FN, "float8_e4m3fn"},
    {s64, Code::Int},
    {s32, Code::Int},
    {s16, Code::Int},
    {s8, Code::Int},
    {u64, Code::UInt},
    {u32, Code::UInt},
    {u16, Code::UInt},
    {u8, Code::UInt},
    {boolean, Code::Bool},
}};

nb::dlpack::dtype dtype_of(Code code, Type type) {
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(bits_of(type)), 1};
}

/// Empty if the object has none.
std::string dtype_text_of(nb::handle object) {
  return nb::str(nb::getattr(object, "dtype", nb::str(""))).c_str();
}

bool try_borrow(nb::handle object, Access access, nb::ndarray<nb::ro>& memory) {
  if (access != Access::written) return nb::try_cast(object, memory, false);
  nb::ndarray<> writable;
  const std::optional<nb::object> exported = export_in_place(object);
  if (!exported || !nb::try_cast(*exported, writable, false)) return false;
  memory = nb::ndarray<nb::ro>(writable);
  return true;
}

std::optional<Type> borrow_directly(nb::handle object, Access access, nb::ndarray<nb::ro>& memory) {
  if (!try_borrow(object, access, memory)) return std::nullopt;
  for (const TypeNames& names : type_names) {
    if (memory.dtype() == dtype_of(names.code, names.type)) return names.type;
  }
  return std::nullopt;
}

std::optional<Type> borrow_as_integers(nb::handle object, Access access,
                                       nb::ndarray<nb::ro>& memory) {
  const std::string dtype = dtype_text_of(object);
  for (const TypeNames& names : type_names) {
    if (names.in_ml_dtypes == nullptr || dtype != names.in_ml_dtypes) continue;
    const nb::object integers = object.attr("view")(names.type == bf16 ? "uint16" : "uint8");
    if (try_borrow(integers, access, memory)) return names.type;
  }
  return std::nullopt;
}

[[noreturn]] void refuse_to_borrow(nb::handle object, const std::string& subject, Access access) {
  if (access == Access::written) {
    array_from(object, subject);
    if (!export_in_place(object)) {
      refuse(subject + " needs an array that can be written in place, got one that exports a copy");
    }
    refuse(subject + " needs a writable array, got a read-only one");
  }
  std::string found = nb::inst_name(object).c_str();
  if (nb::hasattr(object, "dtype")) found += " of " + dtype_text_of(object);
  refuse(subject + " needs an array that DLPack can pass, of a type that Keirin has, got " + found);
}

std::string describe(const TensorSpec& spec) {
  return std::string(name_of(spec.type)) + " " + to_string(spec.dims);
}

}  // namespace

Borrowed array_from(nb::handle object, const std::string& subject, Access access) {
  nb::ndarray<nb::ro> memory;
  std::optional<Type> type = borrow_directly(object, access, memory);
  if (!type) type = borrow_as_integers(object, access, memory);
  if (!type) refuse_to_borrow(object, subject, access);
  const std::size_t rank = memory.ndim();
  if (rank > max_rank) {
    refuse(subject + " needs at most " + text_of(max_rank) + " axes, got " + text_of(rank));
  }
  const TensorSpec spec{*type, Dims(std::span(memory.shape_ptr(), rank)),
                        Dims(std::span(memory.stride_ptr(), rank))};
  return {std::move(memory), spec};
}

nb::capsule owner_of(std::shared_ptr<void> memory) {
  using Memory = std::shared_ptr<void>;
  return {new Memory(std::move(memory)),
          [](void* held) noexcept { delete static_cast<Memory*>(held); }};
}

nb::object to_dlpack(const Array& array) {
  const auto& [type, dims, strides, alignment] = array.spec;
  const std::vector<std::size_t> shape(dims.begin(), dims.end());
  const Code code = std::ranges::find(type_names, type, &TypeNames::type)->code;
  return nb::cast(nb::ndarray<>(array.memory.get(), shape.size(), shape.data(),
                                owner_of(array.memory), strides.begin(), dtype_of(code, type),
                                nb::device::cpu::value));
}

TensorSpec as_bytes(const TensorSpec& spec) {
  return {u8, {static_cast<std::int64_t>(spec.bytes())}, {1}};
}

void check_fits(const Borrowed& array, const TensorSpec& spec, const std::string& subject) {
  if (bits_of(spec.type) < 8) {
    return check_fits(array, as_bytes(spec), subject + ", being packed " + describe(spec) + ",");
  }
  const TensorSpec& found = array.spec;
  if (found.type != spec.type || found.dims != spec.dims) {
    refuse(subject + " needs " + describe(spec) + ", got " + describe(found));
  }
  if (spec.elements() > 0 && !found.has_layout(strided(spec.strides))) {
    refuse(subject + " needs strides " + to_string(spec.strides) + " (in elements), got " +
           to_string(found.strides));
  }
}

void check_place(const Borrowed& array, std::optional<int> gpu, const std::string& subject) {
  const int kind = array.memory.device_type();
  const int index = array.memory.device_id();
  const bool is_on_host = kind == nb::device::cpu::value || kind == nb::device::cuda_host::value;
  const bool is_on_gpu = kind == nb::device::cuda::value;
  if (kind == nb::device::cuda_managed::value || (gpu ? is_on_gpu && index == *gpu : is_on_host)) {
    return;
  }
  const std::string found = is_on_host  ? "cpu"
                            : is_on_gpu ? "cuda:" + text_of(index)
                                        : "DLPack's device type " + text_of(kind);
  refuse(subject + " needs an array on " + (gpu ? "cuda:" + text_of(*gpu) : "cpu") +
         ", got one on " + found);
}

}  // namespace bindings

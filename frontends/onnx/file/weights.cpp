#include "frontends/onnx/file/weights.hpp"

#include <bit>
#include <charconv>
#include <cstring>

#include "frontends/onnx/errors.hpp"
#include "frontends/onnx/file/protobuf.hpp"

namespace keirin::detail::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "as are ONNX's raw data");

namespace tensor {
constexpr Integer dims{1}, data_type{2}, int32_data{5}, int64_data{7}, uint64_data{11},
    data_location{14};
constexpr Field<float> float_data{4};
constexpr Field<double> double_data{10};
constexpr Bytes name{8}, raw_data{9}, external_data{13};
constexpr std::int64_t external = 1;
}  // namespace tensor

struct DataType {
  std::string_view name;
  std::optional<Type> type = {};
};

constexpr DataType data_types[] = {
    {"UNDEFINED"},      {"FLOAT", f32},     {"UINT8", u8},    {"INT8", s8},       {"UINT16", u16},
    {"INT16", s16},     {"INT32", s32},     {"INT64", s64},   {"STRING"},         {"BOOL", boolean},
    {"FLOAT16", f16},   {"DOUBLE", f64},    {"UINT32", u32},  {"UINT64", u64},    {"COMPLEX64"},
    {"COMPLEX128"},     {"BFLOAT16", bf16}, {"FLOAT8E4M3FN"}, {"FLOAT8E4M3FNUZ"}, {"FLOAT8E5M2"},
    {"FLOAT8E5M2FNUZ"}, {"UINT4", u4},      {"INT4", s4},     {"FLOAT4E2M1"},     {"FLOAT8E8M0"},
    {"UINT2"},          {"INT2"},           {"FLOAT6E2M3"},   {"FLOAT6E3M2"}};

std::size_t bytes_of(Type type, const Dims& dims) {
  // The axes of an empty tensor count too, since strides are made of them.
  constexpr std::int64_t most_elements = std::int64_t{1} << 48;
  std::int64_t elements = 1;
  for (const std::int64_t size : dims) {
    if (size < 0) fail("its dimensions {} may not be negative", to_string(dims));
    if (size > most_elements / elements) fail("its dimensions {} are too large", to_string(dims));
    elements *= std::max<std::int64_t>(size, 1);
  }
  return (dims.product() * bits_of(type) + 7) / 8;
}

/// Of an element, or of two that share a byte.
std::size_t unit_of(Type type) { return (bits_of(type) + 7) / 8; }

bool is_uniform(Type type, std::int64_t elements, const std::uint8_t* data) {
  if (elements < 2) return false;
  const std::size_t unit = unit_of(type);
  if (bits_of(type) < 8) {
    const double first = read_element(type, data, 0);
    if (read_element(type, data, 1) != first || read_element(type, data, elements - 1) != first) {
      return false;
    }
    elements /= 2;
  }
  return std::memcmp(data, data + unit, (elements - 1) * unit) == 0;
}

std::shared_ptr<const Weight> make_weight(std::string name, Type type, const Dims& dims,
                                          const std::function<void(std::uint8_t*)>& write) {
  const std::size_t bytes = bytes_of(type, dims);
  std::optional<Constant> element;
  Constant data = Constant::make(bytes, [&](void* memory) {
    auto* start = static_cast<std::uint8_t*>(memory);
    if (bytes > 0) write(start);
    if (type == boolean)
      std::transform(start, start + bytes, start, [](int it) { return it != 0; });
    if (is_uniform(type, dims.product(), start)) element = Constant::copy(start, unit_of(type));
  });
  return std::make_shared<Weight>(
      Weight{std::move(name), type, dims, std::move(data), std::move(element)});
}

std::size_t count_in(const std::string& text, std::string_view what) {
  std::size_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (!text.empty() && (error != std::errc() || end != text.data() + text.size())) {
    fail("the {} of its data is \"{}\", and not a count of bytes", what, text);
  }
  return count;
}

using Writer = std::function<void(std::uint8_t*)>;

Writer from_external(const Message& message, std::size_t bytes, Source& source) {
  std::map<std::string, std::string> entries = entries_in(message.all(tensor::external_data));
  const OpenFile& file = source.external(entries["location"]);
  const std::size_t offset = count_in(entries["offset"], "offset");
  const std::size_t length = count_in(entries["length"], "length");
  const std::size_t available =
      std::min(file.size() - std::min(offset, file.size()), length > 0 ? length : bytes);
  if (available < bytes) {
    fail("needs {} bytes, but \"{}\" has {} for it", bytes, entries["location"], available);
  }
  return [&file, offset, bytes](std::uint8_t* data) { file.read(offset, data, bytes); };
}

/// Each value of the list holds one unit in its low bytes.
template <class Element>
Writer from_list(std::span<const Element> values, std::size_t unit, std::size_t bytes) {
  if (values.size() != bytes / unit)
    fail("needs {} values, but has {}", bytes / unit, values.size());
  return [values, unit](std::uint8_t* data) {
    for (const Element& value : values)
      data = std::copy_n(reinterpret_cast<const std::uint8_t*>(&value), unit, data);
  };
}

Writer writer_for(const Message& message, Type type, std::size_t bytes, Source& source) {
  if (message[tensor::data_location] == tensor::external) {
    return bytes == 0 ? Writer() : from_external(message, bytes, source);
  }
  if (message.has(tensor::raw_data)) {
    const std::string_view raw = message[tensor::raw_data];
    if (raw.size() != bytes) fail("needs {} bytes, but has {}", bytes, raw.size());
    return [raw, &source](std::uint8_t* data) { source.copy(raw, data); };
  }
  const std::size_t unit = unit_of(type);
  if (type == f32) return from_list(message.all(tensor::float_data), unit, bytes);
  if (type == f64) return from_list(message.all(tensor::double_data), unit, bytes);
  if (type == s64) return from_list(message.all(tensor::int64_data), unit, bytes);
  const bool is_unsigned = type == u32 || type == u64;
  return from_list(message.all(is_unsigned ? tensor::uint64_data : tensor::int32_data), unit,
                   bytes);
}

/// The row-major position of each value of a sparse tensor.
std::vector<std::int64_t> positions_in(const Dims& dims, const Weight& indices,
                                       std::int64_t count) {
  const Dims axes = indices.dims == Dims{count} ? Dims{dims.product()} : dims;
  if (indices.type != s64 || indices.dims.product() != count * axes.size()) {
    fail("indices of {} {} do not place {} values in {}", name_of(indices.type),
         to_string(indices.dims), count, to_string(dims));
  }
  const auto* index = static_cast<const std::int64_t*>(indices.data.data());
  std::vector<std::int64_t> positions(count);
  for (std::int64_t& position : positions) {
    for (const std::int64_t size : axes) {
      if (*index < 0 || *index >= size) fail("index {} is outside {}", *index, to_string(dims));
      position = position * size + *index++;
    }
  }
  return positions;
}

}  // namespace

Type type_with_code(std::int64_t code) {
  if (code < 0 || code >= std::ssize(data_types)) refuse(fmt::format("the type {}", code));
  if (!data_types[code].type) refuse(fmt::format("the type {}", data_types[code].name));
  return *data_types[code].type;
}

std::shared_ptr<const Weight> copy_of(std::string name, const Array& array) {
  return make_weight(std::move(name), array.spec.type, array.spec.dims, [&](std::uint8_t* data) {
    std::memcpy(data, array.data(), array.spec.bytes());
  });
}

std::map<std::string, std::string> entries_in(std::span<const std::string_view> messages) {
  constexpr Bytes key{1}, value{2};
  static const Schema schema = {key, value};
  std::map<std::string, std::string> entries;
  for (const std::string_view bytes : messages) {
    const Message entry(schema, bytes);
    entries[std::string(entry[key])] = entry[value];
  }
  return entries;
}

std::shared_ptr<const Weight> WeightReader::dense(std::string_view tensor_message) {
  static const Schema schema = {tensor::dims,          tensor::data_type,    tensor::float_data,
                                tensor::int32_data,    tensor::int64_data,   tensor::name,
                                tensor::raw_data,      tensor::double_data,  tensor::uint64_data,
                                tensor::external_data, tensor::data_location};
  const Message message(schema, tensor_message);
  const std::string name(message[tensor::name]);
  try {
    const Type type = type_with_code(message[tensor::data_type]);
    const Dims dims(message.all(tensor::dims));
    return make_weight(name, type, dims, writer_for(message, type, bytes_of(type, dims), source_));
  } catch (const Error& error) {
    fail_in(fmt::format("tensor \"{}\"", name), error);
  }
}

std::shared_ptr<const Weight> WeightReader::sparse(std::string_view sparse_tensor_message) {
  constexpr Bytes values_field{1}, indices_field{2};
  constexpr Integer dims_field{3};
  static const Schema schema = {values_field, indices_field, dims_field};
  const Message message(schema, sparse_tensor_message);
  const auto values = dense(message[values_field]);
  try {
    if (bits_of(values->type) < 8) refuse("a sparse tensor of 4 bits");
    const Dims dims(message.all(dims_field));
    const std::size_t bytes = bytes_of(values->type, dims);
    densified_bytes_ += static_cast<std::int64_t>(bytes);
    if (densified_bytes_ > max_densified_bytes) fail("sparse tensors may fill 1 GiB at most");
    const std::vector positions =
        positions_in(dims, *dense(message[indices_field]), values->dims.product());
    return make_weight(values->name, values->type, dims, [&](std::uint8_t* data) {
      std::memset(data, 0, bytes);
      const std::size_t unit = unit_of(values->type);
      const auto* value = static_cast<const std::uint8_t*>(values->data.data());
      for (const std::int64_t position : positions) {
        std::memcpy(data + position * unit, value, unit);
        value += unit;
      }
    });
  } catch (const Error& error) {
    fail_in(fmt::format("sparse tensor \"{}\"", values->name), error);
  }
}

}  // namespace keirin::detail::onnx

// Element types, and exact conversions between each of them and double.
#include <bit>
#include <cmath>
#include <cstring>
#include <keirin/tensor.hpp>
#include <limits>

namespace keirin {
namespace {

template <class T>
using Limits = std::numeric_limits<T>;

struct TypeFacts {
  std::string_view name;
  int bits;
  double lowest;
  double highest;
  double epsilon;
};

/// In the order of `Type`.
constexpr std::array<TypeFacts, 17> type_facts = {{
    {"f32", 32, Limits<float>::lowest(), Limits<float>::max(), 0x1p-23},
    {"f64", 64, Limits<double>::lowest(), Limits<double>::max(), 0x1p-52},
    {"bf16", 16, -0x1.fep127, 0x1.fep127, 0x1p-7},
    {"f16", 16, -65504, 65504, 0x1p-10},
    {"f8_e5m2", 8, -57344, 57344, 0x1p-2},
    {"f8_e4m3", 8, -448, 448, 0x1p-3},
    {"s64", 64, -0x1p63, 0x1p63 - 1024, 0},  // The highest that a double holds too.
    {"s32", 32, -0x1p31, 0x1p31 - 1, 0},
    {"s8", 8, -128, 127, 0},
    {"u8", 8, 0, 255, 0},
    {"s4", 4, -8, 7, 0},
    {"u4", 4, 0, 15, 0},
    {"boolean", 8, 0, 1, 0},
    {"s16", 16, -32768, 32767, 0},
    {"u16", 16, 0, 65535, 0},
    {"u32", 32, 0, 0x1p32 - 1, 0},
    {"u64", 64, 0, 0x1p64 - 2048, 0},
}};

const TypeFacts& facts_of(Type type) { return type_facts[static_cast<std::size_t>(type)]; }

/// A float format narrower than f32. Values go straight to and from a double's bits, since going
/// through f32 would round twice.
template <class Code, int exponent_bits, bool has_infinity = true>
struct NarrowFloat {
  static constexpr int sign_position = 8 * sizeof(Code) - 1;
  static constexpr int mantissa_bits = sign_position - exponent_bits;
  static constexpr int bias = (1 << (exponent_bits - 1)) - 1;
  static constexpr std::uint64_t nan = (1U << sign_position) - 1;
  static constexpr std::uint64_t first_normal = 1U << mantissa_bits;
  /// Infinity, or else the highest finite value.
  static constexpr std::uint64_t overflow = has_infinity ? nan + 1 - first_normal : nan - 1;

  static constexpr int dropped_bits = 52 - mantissa_bits;
  static constexpr std::uint64_t rebias = std::uint64_t{1023 - bias} << mantissa_bits;
  static constexpr double smallest_normal =
      std::bit_cast<double>((first_normal + rebias) << dropped_bits);
  static constexpr double subnormal_step = smallest_normal / first_normal;

  static double decode_magnitude(std::uint64_t code) {
    if (code > overflow) return Limits<double>::quiet_NaN();
    if (has_infinity && code == overflow) return Limits<double>::infinity();
    if (code < first_normal) return static_cast<int>(code) * subnormal_step;
    return std::bit_cast<double>((code + rebias) << dropped_bits);
  }

  static std::uint64_t encode_magnitude(double magnitude) {
    if (std::isnan(magnitude)) return nan;
    if (magnitude < smallest_normal) {
      return static_cast<Code>(std::rint(magnitude / subnormal_step));
    }
    const auto bits = std::bit_cast<std::uint64_t>(magnitude);
    const std::uint64_t just_under_half = (std::uint64_t{1} << (dropped_bits - 1)) - 1;
    const std::uint64_t odd = (bits >> dropped_bits) & 1;
    return std::min(((bits + just_under_half + odd) >> dropped_bits) - rebias, overflow);
  }

  static double read(const void* data, std::int64_t offset) {
    const std::uint64_t code = static_cast<const Code*>(data)[offset];
    const std::uint64_t sign = code >> sign_position << 63;
    return std::bit_cast<double>(std::bit_cast<std::uint64_t>(decode_magnitude(code & nan)) | sign);
  }

  static void write(void* data, std::int64_t offset, double value) {
    const std::uint64_t sign = std::bit_cast<std::uint64_t>(value) >> 63 << sign_position;
    static_cast<Code*>(data)[offset] = static_cast<Code>(sign | encode_magnitude(std::abs(value)));
  }
};

using Bf16 = NarrowFloat<std::uint16_t, 8>;
using F16 = NarrowFloat<std::uint16_t, 5>;
using E5m2 = NarrowFloat<std::uint8_t, 5>;
using E4m3 = NarrowFloat<std::uint8_t, 4, false>;

std::int64_t saturate(Type type, double value) {
  if (std::isnan(value)) return 0;
  const TypeFacts& facts = facts_of(type);
  if (type == s64 && value > facts.highest) return Limits<std::int64_t>::max();
  if (type == u64 && value > facts.highest) return -1;
  const double whole = std::rint(std::clamp(value, facts.lowest, facts.highest));
  if (type == u64) return static_cast<std::int64_t>(static_cast<std::uint64_t>(whole));
  return static_cast<std::int64_t>(whole);
}

// By bytes, so that the caller may hold an element in a variable of any type.

template <class T>
double load(const void* data, std::int64_t offset) {
  T element;
  std::memcpy(&element, static_cast<const T*>(data) + offset, sizeof(T));
  return static_cast<double>(element);
}

template <class T>
void store(void* data, std::int64_t offset, auto value) {
  const auto element = static_cast<T>(value);
  std::memcpy(static_cast<T*>(data) + offset, &element, sizeof(T));
}

int load_nibble(const void* data, std::int64_t offset) {
  return (static_cast<const std::uint8_t*>(data)[offset / 2] >> (offset % 2 * 4)) & 15;
}

void store_nibble(void* data, std::int64_t offset, std::int64_t value) {
  std::uint8_t& byte = static_cast<std::uint8_t*>(data)[offset / 2];
  const std::int64_t shift = offset % 2 * 4;
  byte = static_cast<std::uint8_t>((byte & ~(15 << shift)) | (value & 15) << shift);
}

}  // namespace

std::string_view name_of(Type type) { return facts_of(type).name; }
int bits_of(Type type) { return facts_of(type).bits; }
bool is_integer(Type type) { return facts_of(type).epsilon == 0; }
double lowest_of(Type type) { return facts_of(type).lowest; }
double highest_of(Type type) { return facts_of(type).highest; }
double epsilon_of(Type type) { return facts_of(type).epsilon; }

std::optional<Type> type_named(std::string_view name) {
  const auto* found = std::ranges::find(type_facts, name, &TypeFacts::name);
  if (found == type_facts.end()) return std::nullopt;
  return static_cast<Type>(found - type_facts.begin());
}

double read_element(Type type, const void* data, std::int64_t offset) {
  switch (type) {
    case f32:
      return load<float>(data, offset);
    case f64:
      return load<double>(data, offset);
    case bf16:
      return Bf16::read(data, offset);
    case f16:
      return F16::read(data, offset);
    case f8_e5m2:
      return E5m2::read(data, offset);
    case f8_e4m3:
      return E4m3::read(data, offset);
    case s64:
      return load<std::int64_t>(data, offset);
    case s32:
      return load<std::int32_t>(data, offset);
    case s16:
      return load<std::int16_t>(data, offset);
    case u16:
      return load<std::uint16_t>(data, offset);
    case u32:
      return load<std::uint32_t>(data, offset);
    case u64:
      return load<std::uint64_t>(data, offset);
    case s8:
      return load<std::int8_t>(data, offset);
    case u8:
      return load<std::uint8_t>(data, offset);
    case boolean:
      return load<std::uint8_t>(data, offset) != 0;
    case s4:
      return (load_nibble(data, offset) ^ 8) - 8;
    case u4:
      break;
  }
  return load_nibble(data, offset);
}

void write_element(Type type, void* data, std::int64_t offset, double value) {
  switch (type) {
    case f32:
      return store<float>(data, offset, value);
    case f64:
      return store<double>(data, offset, value);
    case bf16:
      return Bf16::write(data, offset, value);
    case f16:
      return F16::write(data, offset, value);
    case f8_e5m2:
      return E5m2::write(data, offset, value);
    case f8_e4m3:
      return E4m3::write(data, offset, value);
    case s64:
    case u64:
      return store<std::int64_t>(data, offset, saturate(type, value));
    case s16:
    case u16:
      return store<std::uint16_t>(data, offset, saturate(type, value));
    case s32:
    case u32:
      return store<std::int32_t>(data, offset, saturate(type, value));
    case s8:
    case u8:
      return store<std::uint8_t>(data, offset, saturate(type, value));
    case boolean:
      return store<std::uint8_t>(data, offset, value != 0);
    case s4:
    case u4:
      return store_nibble(data, offset, saturate(type, value));
  }
}

}  // namespace keirin

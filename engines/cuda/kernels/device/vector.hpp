// The elements of a run, between memory and registers.
//
// Types are told apart when the kernel runs, by branches that all threads take alike, once for
// eight elements. Loading is two steps, so that a thread can have several loads under way before
// it waits for the first.
#pragma once

#include "engines/cuda/kernels/device/view.hpp"

namespace keirin::cuda_plugin::kernels {

using Vector = std::array<float, lanes>;
/// A run's elements side by side as memory holds them. They have 8, 16 or 32 bits.
using Bits = std::array<std::uint32_t, lanes>;

template <class Element>
KEIRIN_DEVICE Vector vector_of(const Element& element) {
  Vector vector;
  KEIRIN_UNROLL
  for (int lane = 0; lane < lanes; ++lane) vector[lane] = element(lane);
  return vector;
}

KEIRIN_DEVICE Vector splat(float value) {
  return vector_of([&](int /*lane*/) { return value; });
}

/// Takes the first of some values that are held in registers. Unlike indexing, that works in a
/// loop that is not unrolled.
template <class T, std::size_t size>
KEIRIN_DEVICE T take_first(std::array<T, size>& values) {
  const T first = values[0];
  KEIRIN_UNROLL
  for (std::size_t next = 1; next < size; ++next) values[next - 1] = values[next];
  return first;
}

/// What one instruction moves.
template <int count>
struct [[gnu::may_alias]] alignas(4 * count) Words {
  std::array<std::uint32_t, count> words;
};

/// The part of `Bits` that is one lane's.
template <class Code>
KEIRIN_DEVICE Code code_in(const Bits& bits, int lane) {
  return static_cast<Code>(bits[lane * sizeof(Code) / 4] >> lane * sizeof(Code) % 4 * 8);
}

template <class Code, class CodeOf>
KEIRIN_DEVICE Bits side_by_side(const CodeOf& code_of) {
  Bits bits = {};
  KEIRIN_UNROLL
  for (int lane = 0; lane < lanes; ++lane) {
    const std::uint32_t code = static_cast<Code>(code_of(lane));
    bits[lane * sizeof(Code) / 4] |= code << lane * sizeof(Code) % 4 * 8;
  }
  return bits;
}

/// Elements that take an access each.
template <class Code>
KEIRIN_DEVICE_CALL Bits fetch_scattered(Code* element, std::int64_t stride, int count) {
  return side_by_side<Code>([&](int lane) -> Code {
    if (lane >= count) return 0;
    if (lane > 0) element += stride;
    return in_memory<Code>(element, 0);
  });
}

template <class Code>
KEIRIN_DEVICE_CALL void put_scattered(Code* element, std::int64_t stride, int count, Bits bits) {
  KEIRIN_UNROLL
  for (int lane = 0; lane < lanes; ++lane) {
    if (lane >= count) break;
    if (lane > 0) element += stride;
    in_memory<Code>(element, 0) = code_in<Code>(bits, lane);
  }
}

template <class Code>
KEIRIN_DEVICE Code* element_at(const View& view, std::int64_t offset) {
  return static_cast<Code*>(view.data) + offset;
}

/// Starts to load `count` elements from `offset` on. The other lanes get zeros.
KEIRIN_DEVICE Bits fetch(const View& view, std::int64_t offset, int count) {
  if (view.packed) {
    std::array<Words<4>, 2> halves = {};
    if (view.bytes == 1) {
      const auto bytes = in_memory<Words<2>>(element_at<std::uint8_t>(view, offset), 0);
      halves[0] = {{bytes.words[0], bytes.words[1]}};
    } else {
      void* first = element_at<std::uint8_t>(view, offset * view.bytes);
      halves[0] = in_memory<Words<4>>(first, 0);
      if (view.bytes == 4) halves[1] = in_memory<Words<4>>(first, 1);
    }
    return std::bit_cast<Bits>(halves);
  }
  const std::int64_t stride = view.lane_stride;
  if (view.bytes == 4 && stride == 0 && count == lanes)
    return std::bit_cast<Bits>(
        splat(std::bit_cast<float>(in_memory<std::uint32_t>(view.data, offset))));
  if (view.bytes == 4)
    return fetch_scattered(element_at<std::uint32_t>(view, offset), stride, count);
  if (view.bytes == 2)
    return fetch_scattered(element_at<std::uint16_t>(view, offset), stride, count);
  return fetch_scattered(element_at<std::uint8_t>(view, offset), stride, count);
}

KEIRIN_DEVICE Bits fetch(const View& view, Run run) {
  return fetch(view, view.offset(run.position), run.count);
}

KEIRIN_DEVICE_CALL float from_f8(Type type, std::uint32_t code) {
  if (type == f8_e5m2) return from_f16(code << 8);
  // As the top of an f16 but for one exponent bit, it is 2^8 times too small.
  return code % 128 == 127 ? NAN : from_f16((code & 128) << 8 | (code & 127) << 7) * 256;
}

KEIRIN_DEVICE_CALL int to_f8(Type type, float value) { return SmallFloat::of(type).encode(value); }

KEIRIN_DEVICE Vector widen(const View& view, const Bits& bits) {
  if (view.type == f32) return std::bit_cast<Vector>(bits);
  if (view.type == f16)
    return vector_of([&](int lane) { return from_f16(code_in<std::uint16_t>(bits, lane)); });
  if (view.type == bf16) {
    return vector_of([&](int lane) {
      return std::bit_cast<float>(std::uint32_t{code_in<std::uint16_t>(bits, lane)} << 16);
    });
  }
  if (view.type == s32)
    return vector_of([&](int lane) { return code_in<std::int32_t>(bits, lane); });
  if (view.type == f8_e5m2 || view.type == f8_e4m3)
    return vector_of(
        [&](int lane) { return from_f8(view.type, code_in<std::uint8_t>(bits, lane)); });
  const int sign = view.type == s8 ? 128 : 0;
  return vector_of([&](int lane) { return (code_in<std::uint8_t>(bits, lane) ^ sign) - sign; });
}

KEIRIN_DEVICE Vector load(const View& view, Run run) { return widen(view, fetch(view, run)); }

KEIRIN_DEVICE Bits narrow(const View& view, const Vector& values) {
  if (view.type == f32) return std::bit_cast<Bits>(values);
  if (view.verbatim) {
    return side_by_side<std::uint16_t>(
        [&](int lane) { return std::bit_cast<std::uint32_t>(values[lane]) >> 16; });
  }
  const auto in_pairs = [&](const auto& convert) {
    return side_by_side<std::uint32_t>([&](int pair) {
      return pair < lanes / 2 ? convert(values[2 * pair], values[2 * pair + 1]) : 0;
    });
  };
  if (view.type == f16) return in_pairs([](float a, float b) { return to_f16_pair(a, b); });
  if (view.type == bf16) return in_pairs([](float a, float b) { return to_bf16_pair(a, b); });
  if (view.type == s32)
    return side_by_side<std::int32_t>(
        [&](int lane) { return saturated<double>(values[lane], INT32_MIN, INT32_MAX); });
  if (view.type == f8_e5m2 || view.type == f8_e4m3)
    return side_by_side<std::uint8_t>([&](int lane) { return to_f8(view.type, values[lane]); });
  const float low = view.type == s8 ? -128 : 0;
  return side_by_side<std::uint8_t>(
      [&](int lane) { return saturated(values[lane], low, low + 255); });
}

KEIRIN_DEVICE void store(const View& view, Run run, const Vector& values) {
  const std::int64_t offset = view.offset(run.position);
  const std::int64_t stride = view.lane_stride;
  const Bits bits = narrow(view, values);
  if (view.packed) {
    void* first = element_at<std::uint8_t>(view, offset * view.bytes);
    const auto halves = std::bit_cast<std::array<Words<4>, 2>>(bits);
    if (view.bytes == 1) in_memory<Words<2>>(first, 0) = {{bits[0], bits[1]}};
    if (view.bytes >= 2) in_memory<Words<4>>(first, 0) = halves[0];
    if (view.bytes == 4) in_memory<Words<4>>(first, 1) = halves[1];
  } else if (view.bytes == 4) {
    put_scattered(element_at<std::uint32_t>(view, offset), stride, run.count, bits);
  } else if (view.bytes == 2) {
    put_scattered(element_at<std::uint16_t>(view, offset), stride, run.count, bits);
  } else {
    put_scattered(element_at<std::uint8_t>(view, offset), stride, run.count, bits);
  }
}

}  // namespace keirin::cuda_plugin::kernels

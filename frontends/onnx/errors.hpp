// Throwing errors, and the limits on what a model may ask for. docs/onnx.md states the limits.
#pragma once

#include <fmt/format.h>

#include <keirin/error.hpp>

namespace keirin::detail::onnx {

inline constexpr int newest_opset = 29;
/// Of graphs within nodes and calls within functions, together.
inline constexpr int max_nesting = 32;
/// These two hold after inlining. References are the nodes' operands, results and attributes.
inline constexpr std::int64_t max_nodes = 1'000'000;
inline constexpr std::int64_t max_references = 8 * max_nodes;
/// Inlining makes at most this many nodes of each that the file has.
inline constexpr std::int64_t max_inlining = 1000;
/// Of a node's results, and of the parts of one split.
inline constexpr std::int64_t max_results = 65'536;
/// Of the elements of all the sequences that one stage traces.
inline constexpr std::int64_t max_listed = 4 * max_results;
/// Of all sparse tensors together, once they are dense.
inline constexpr std::int64_t max_densified_bytes = std::int64_t{1} << 30;

template <class... Values>
[[noreturn]] void fail(fmt::format_string<Values...> text, Values&&... values) {
  Error(ErrorCode::invalid_argument, fmt::format(text, std::forward<Values>(values)...)).raise();
}

/// For what ONNX allows and Keirin lacks.
[[noreturn]] inline void refuse(std::string_view what) {
  Error(ErrorCode::unsupported, fmt::format("{} is not supported", what)).raise();
}

/// Throws the error again, and says where it arose.
[[noreturn]] inline void fail_in(std::string_view place, const Error& error) {
  Error(error.code(), fmt::format("{}: {}", place, error.what()), error.refusals()).raise();
}

}  // namespace keirin::detail::onnx

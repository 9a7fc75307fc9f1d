#include "engines/onednn/needs.hpp"

#include <bit>
#include <keirin/needs.hpp>
#include <numeric>

namespace keirin::onednn {
namespace {

/// oneDNN sums the products of dequantised bytes in s32, however many there are.
bool has_short_sums(const Request& request) {
  constexpr std::int64_t most_terms = INT32_MAX / (UINT8_MAX * UINT8_MAX);
  const Problem& problem = request.problem;
  if (!problem.has(Role::w) || !is_integer(problem[Role::x].type) || problem.anchor_type() == s32) {
    return true;
  }
  const Dims& w = problem[Role::w].dims;
  if (problem.kind() == OpKind::matmul) return w[w.size() - 2] <= most_terms;
  return w[problem.kind() == OpKind::conv ? 2 : 1] * w.from(3).product() <= most_terms;
}

/// oneDNN takes a pool's maximum in f32, which would round an s32.
bool picks_no_s32(const Request& request) {
  return request.problem.kind() != OpKind::pool || request.problem.anchor_type() != s32;
}

/// It works out a resampling's positions in f32. Up to this size, each falls on the right side of
/// every input's edge. A blend needs the position itself, so that must be a binary fraction.
bool has_exact_positions(const Request& request) {
  constexpr double most_pairs = 0x1p22;
  const Problem& problem = request.problem;
  const bool is_forward = problem.kind() == OpKind::resample;
  if (!is_forward && problem.kind() != OpKind::resample_gradient) return true;
  const ResampleMode mode =
      is_forward ? problem.as<Resample>().mode : problem.as<ResampleGradient>().mode;
  const auto is_exact = [&](std::int64_t inputs, std::int64_t outputs) {
    return static_cast<double>(inputs) * outputs <= most_pairs &&
           (mode == ResampleMode::nearest ||
            std::has_single_bit<std::uint64_t>(outputs / std::gcd(inputs, outputs)));
  };
  return std::ranges::equal(problem[is_forward ? Role::x : Role::result].dims.from(2),
                            problem[is_forward ? Role::result : Role::dy].dims.from(2), is_exact);
}

}  // namespace

std::vector<Need> engine_needs() {
  const auto has_elements = [](const Problem&, const Operand& it) {
    return it.spec.elements() > 0;
  };
  return {needs::operands("no empty tensor", has_elements),
          needs::single_precision(),
          {"dequantised sums short enough for s32", has_short_sums},
          {"values that f32 holds", picks_no_s32},
          {"positions that f32 holds", has_exact_positions}};
}

}  // namespace keirin::onednn

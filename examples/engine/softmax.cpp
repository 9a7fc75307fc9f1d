// A complete engine in a plugin: softmax along the rows of a dense f32 tensor.
#include <cmath>
#include <keirin/needs.hpp>

namespace {

using namespace keirin;

void softmax_row(const float* x, float* result, std::int64_t length) {
  const float largest = *std::max_element(x, x + length);
  double sum = 0;
  for (std::int64_t i = 0; i < length; ++i) {
    result[i] = static_cast<float>(std::exp(double{x[i]} - largest));
    sum += result[i];
  }
  for (std::int64_t i = 0; i < length; ++i) result[i] = static_cast<float>(result[i] / sum);
}

bool is_plain_along_rows(const Request& request) {
  const auto& softmax = request.problem.as<Softmax>();
  return softmax.form == SoftmaxForm::plain && softmax.axis == request.problem[Role::x].rank() - 1;
}

bool has_short_rows(const Request& request) { return request.problem[Role::x].dims.back() <= 16; }

/// The settings for the tuner to race, best guess first.
Result<std::vector<Config>> configs(const Request& /*request*/) {
  std::vector<Config> all;
  for (const std::int64_t rows : {64, 4}) {
    all.push_back({.knobs = {{"rows_per_task", std::to_string(rows)}}, .detail = rows});
  }
  return all;
}

Kernel build(const Request& request, const Config& config) {
  const TensorSpec& spec = request.problem[Role::x];
  const auto rows_per_task = std::any_cast<std::int64_t>(config.detail);
  return {[=, length = spec.dims.back(), elements = spec.elements()](const Context& context) {
    const auto* x = context.arguments.get<const float>(Role::x);
    auto* result = context.arguments.get<float>(Role::result);
    const std::int64_t share = rows_per_task * length;
    context.parallel_for((elements + share - 1) / share, [&](std::int64_t task, int /*worker*/) {
      const std::int64_t end = std::min(elements, (task + 1) * share);
      for (std::int64_t row = task * share; row < end; row += length) {
        softmax_row(x + row, result + row, length);
      }
    });
  }};
}

}  // namespace

KEIRIN_PLUGIN(engines) {
  engines.push_back({
      .name = "example.softmax",
      .ops = {OpKind::softmax},
      .in_place = {Role::x},
      // The planner copies layouts and splits off epilogues to meet these.
      .needs = {needs::types({f32}),
                {"a plain softmax along the last axis", is_plain_along_rows},
                needs::no_epilogue(),
                needs::layout(Role::x, row_major),
                needs::layout(Role::result, row_major)},
      .priority = {{"rows of at most 16", has_short_rows, 100}, {.priority = 5}},
      .configs = configs,
      .build = build,
  });
}

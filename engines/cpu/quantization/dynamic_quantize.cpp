// Dynamic quantisation, in two passes over dense data. Each task first finds the range of its part.
// The ranges give the scale and the zero point, and each task then rounds the same part, which its
// core's cache may still hold.
#include <keirin/needs.hpp>

#include "engines/cpu/simd/target.hpp"
#include "engines/cpu/simd/tasks.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/quantization/dynamic_quantize.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

/// Gives the lowest and the highest of the values and 0. The lowest is NaN if a value is.
void find_bounds(const float* x, Range part, float* bounds) {
  Vector low = splat(0);
  Vector high = splat(0);
  auto has_nan = hn::IsNaN(low);
  for_each_vector(part.size(), [&](std::int64_t at, auto access) KEIRIN_VECTOR_LAMBDA {
    const Vector values = access.load(x + part.begin + at);
    low = hn::Min(low, values);
    high = hn::Max(high, values);
    has_nan = hn::Or(has_nan, hn::IsNaN(values));
  });
  bounds[0] = hn::AllFalse(floats, has_nan) ? hn::ReduceMin(floats, low) : std::nanf("");
  bounds[1] = hn::ReduceMax(floats, high);
}

HWY_INLINE auto bytes_of(Vector values, float scale, float zero_point) {
  const Vector whole = hn::Round(values / splat(scale)) + splat(zero_point);
  const Vector clipped = hn::IfThenElseZero(whole > splat(0), hn::Min(whole, splat(255)));
  return hn::DemoteTo(CodeTag<std::uint8_t>(), hn::ConvertTo(ints, clipped));
}

void round_to_bytes(const float* x, Range part, float scale, float zero_point, std::uint8_t* y) {
  for_each_vector(part.size(), [=](std::int64_t at, auto access) KEIRIN_VECTOR_LAMBDA {
    access.store(bytes_of(access.load(x + part.begin + at), scale, zero_point),
                 y + part.begin + at);
  });
}

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {
namespace {

/// Of the first pass on a Zen 5, which is bound by its loads.
constexpr double cycles_per_element = 0.15;

std::int64_t tasks_for(const Request& request) {
  return task_count(cycles_per_element * request.problem[Role::x].elements(), request.threads);
}

bool is_dense_alike(const Request& request) {
  const Layout layout = ordered(request.problem[Role::x].axis_order());
  return request.problem[Role::x].has_layout(layout) &&
         request.problem[Role::result].has_layout(layout);
}

Result<std::vector<Config>> configs(const Request& request) {
  return std::vector<Config>{{.workspace = tasks_for(request) * 2 * sizeof(float)}};
}

Kernel build(const Request& request, const Config& /*config*/) {
  const InstructionSet set = instruction_set_of(request.device);
  return {[count = request.problem[Role::x].elements(), tasks = tasks_for(request),
           find = KEIRIN_DISPATCH(set, find_bounds),
           round = KEIRIN_DISPATCH(set, round_to_bytes)](const Context& context) {
    const auto* const x = context.arguments.get<const float>(Role::x);
    auto* const bounds = reinterpret_cast<float*>(context.workspace);
    context.parallel_for(tasks, [&](std::int64_t task, int /*worker*/) {
      find(x, part_of(count, tasks, task, cache_line), bounds + 2 * task);
    });
    float low = 0;
    float high = 0;
    for (const float bound : std::span(bounds, 2 * tasks)) {
      if (bound < low || std::isnan(bound)) low = bound;
      high = std::max(high, bound);
    }
    const float scale = high == low ? 1 : (high - low) / 255;
    std::uint8_t zero_point = 0;
    write_element(u8, &zero_point, 0, -low / scale);
    if (auto* const stored = context.arguments.get<float>(Role::scale)) *stored = scale;
    if (auto* const stored = context.arguments.get<std::uint8_t>(Role::zero_point)) {
      *stored = zero_point;
    }
    auto* const y = context.arguments.get<std::uint8_t>(Role::result);
    context.parallel_for(tasks, [&](std::int64_t task, int /*worker*/) {
      round(x, part_of(count, tasks, task, cache_line), scale, zero_point, y);
    });
  }};
}

}  // namespace

Engine cpu_dynamic_quantize() {
  return {.name = "cpu.dynamic_quantize",
          .ops = {OpKind::dynamic_quantize},
          .needs = {needs::no_epilogue(),
                    needs::type(Role::result, {u8}),
                    needs::type(Role::scale, {f32}),
                    {"x and the result dense, with their axes in one order", is_dense_alike}},
          .priority = {{.priority = 50}},
          .configs = configs,
          .build = build};
}

}  // namespace keirin::engines
#endif

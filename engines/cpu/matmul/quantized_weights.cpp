#include "engines/cpu/matmul/quantized_weights.hpp"

#include <keirin/needs.hpp>
#include <numeric>

#include "engines/cpu/gemm/quantization.hpp"
#include "engines/cpu/simd/block_kernels.hpp"

namespace keirin::engines {
namespace {

/// Weights are packed in squares of this side: whole words and whole strips, on every target.
constexpr std::int64_t side = 64;

/// The narrowest float type that holds every value of this one.
Type float_type_for(Type type) {
  if (type == f16) return f16;
  return bits_of(type) <= 16 ? bf16 : f32;
}

StripFormat format_for(const Matrices& matrices, std::int64_t columns, bool shares_zero_point) {
  const Problem& problem = matrices.problem;
  const Type type = problem[Role::w].type;
  StripFormat format{.bits = bits_of(type),
                     .bias = static_cast<float>(-lowest_of(type)),
                     .group_depth = QuantizedWeights::group_depth(problem)};
  format.group_bytes = format.group_depth * columns * format.bits / 8;
  const auto append = [&](Role role) {
    GroupValues values{.at = format.group_bytes};
    if (!problem.has(role)) return values;
    values.type = float_type_for(problem[role].type);
    format.group_bytes += columns * bits_of(*values.type) / 8;
    return values;
  };
  format.scales = append(Role::w_scale);
  if (!shares_zero_point) format.zero_points = append(Role::w_zero_point);
  format.strip_bytes = matrices.depth / format.group_depth * format.group_bytes;
  return format;
}

}  // namespace

std::int64_t QuantizedWeights::group_depth(const Problem& matmul) {
  const int axis = matmul[Role::w].rank() - 2;
  const std::int64_t depth = matmul[Role::w].dims[axis];
  std::int64_t group = std::gcd(longest_group, depth);
  for (const Role role : {Role::w_scale, Role::w_zero_point}) {
    if (depth > 0 && matmul.has(role)) group = std::gcd(group, depth / matmul[role].dims[axis]);
  }
  return group;
}

std::vector<Need> QuantizedWeights::needs(std::int64_t group_unit) {
  const auto group = [](const Request& request) { return group_depth(request.problem); };
  return {
      needs::type(Role::w, {s8, u8, s4, u4}),
      needs::type(Role::x, {f32, bf16, f16}),
      needs::type(Role::w_zero_point, {s32, s8, u8, s4, u4}),
      needs::single_precision(),
      room_for_scales(),
      {"constant weights, with any zero points and grouped scales",
       [](const Request& request) { return Matrices(request.problem).has_constant_weights(); }},
      {"a depth and groups that are multiples of " + std::to_string(group_unit),
       [=](const Request& request) { return group(request) >= group_unit; },
       [=](const Request& request) { return "multiples of " + std::to_string(group(request)); }}};
}

QuantizedWeights::QuantizedWeights(const Matrices& matrices, InstructionSet set)
    : set_(set),
      values_(matrices.problem, Role::w, matrices.w_axes.stacked(), set),
      scale_(grid_for(matrices.problem, Role::w_scale, matrices.problem[Role::w].dims,
                      matrices.w_axes.stacked(), set)),
      zero_point_(grid_for(matrices.problem, Role::w_zero_point, matrices.problem[Role::w].dims,
                           matrices.w_axes.stacked(), set)),
      kernels_(strip_kernels(set, bits_of(values_.grid.type()))),
      batches_(matrices.batches),
      depth_(matrices.depth),
      columns_(matrices.columns),
      strips_(ceil_div(columns_, strip_columns())),
      shares_zero_point_(zero_point_ && matrices.problem[Role::w_zero_point].elements() == 1),
      format_(format_for(matrices, strip_columns(), shares_zero_point_)),
      packing_{"strips:" + std::to_string(strip_columns()),
               static_cast<std::size_t>(cache_line + batches_ * strips_ * format_.strip_bytes +
                                        strip_overread),
               weight_roles(matrices.problem)} {}

void QuantizedWeights::pack(const Context& context) const {
  if (shares_zero_point_) {
    zero_point_->grid.load(zero_point_->tensor(context.arguments), {.rows = 1, .columns = 1},
                           {static_cast<float*>(context.packed), 1});
  }
  const std::int64_t blocks = ceil_div(columns_, side);
  context.parallel_for(batches_ * blocks, [&](std::int64_t index, int /*worker*/) {
    for (std::int64_t step = 0; step < depth_; step += format_.group_depth) {
      pack_group(context, index / blocks, step, part_of(columns_, blocks, index % blocks, side));
    }
  });
}

void QuantizedWeights::pack_group(const Context& context, std::int64_t batch, std::int64_t step,
                                  Range columns) const {
  const std::int64_t width = strip_columns();
  alignas(cache_line) std::array<float, side * side> floats;
  // Loads rows of an operand, and calls `write(its values, group)` for each strip.
  const auto copy = [&](const SlotGrid& operand, Range rows, const auto& write) {
    if (columns.size() % width > 0) floats.fill(0);
    operand.grid.load(
        operand.tensor(context.arguments),
        {batch * depth_ + step + rows.begin, rows.size(), columns.begin, columns.size()},
        {floats.data(), side});
    for (std::int64_t column = 0; column < columns.size(); column += width) {
      write(ConstBlock{floats.data() + column, side},
            group_at(context, batch, step, columns.begin + column));
    }
  };
  for_each_piece({0, format_.group_depth}, side, side, [&](Range rows) {
    copy(values_, rows, [&](ConstBlock values, std::byte* group) {
      kernels_.pack(values, rows.size(), format_.bias,
                    group + rows.begin * width * format_.bits / 8);
    });
  });
  const auto copy_values = [&](const SlotGrid& operand, const GroupValues& to) {
    copy(operand, {0, 1}, [&](ConstBlock values, std::byte* group) {
      block_kernels(*to.type, set_)->store(group + to.at, {.rows = 1, .columns = width}, values);
    });
  };
  if (scale_) copy_values(*scale_, format_.scales);
  if (format_.zero_points.type) copy_values(*zero_point_, format_.zero_points);
}

void QuantizedWeights::unpack(const Context& context) const {
  StripFormat as_stored = format_;
  as_stored.scales.type = as_stored.zero_points.type = std::nullopt;
  // Two strips may share a byte of 4-bit weights, so one thread writes them all.
  for (std::int64_t index = 0; index < batches_ * strips_; ++index) {
    const std::int64_t batch = index / strips_;
    const std::int64_t column = index % strips_ * strip_columns();
    for (std::int64_t step = 0; step < depth_; step += format_.group_depth) {
      alignas(cache_line) std::array<float, longest_group * strip_vectors * max_lanes> floats;
      const Block group = {floats.data(), strip_columns()};
      kernels_.unpack({as_stored, group_at(context, batch, step, column), 1}, group);
      values_.grid.store(values_.tensor(context.arguments),
                         {batch * depth_ + step, format_.group_depth, column,
                          std::min(strip_columns(), columns_ - column)},
                         group);
    }
  }
}

Strip QuantizedWeights::strip(const Context& context, std::int64_t batch, Range depth,
                              std::int64_t column) const {
  Strip strip = {format_, group_at(context, batch, depth.begin, column),
                 depth.size() / format_.group_depth};
  if (shares_zero_point_) strip.format.bias += *static_cast<const float*>(context.packed);
  return strip;
}

std::byte* QuantizedWeights::group_at(const Context& context, std::int64_t batch, std::int64_t step,
                                      std::int64_t column) const {
  return static_cast<std::byte*>(context.packed) + cache_line +
         (batch * strips_ + column / strip_columns()) * format_.strip_bytes +
         step / format_.group_depth * format_.group_bytes;
}

}  // namespace keirin::engines

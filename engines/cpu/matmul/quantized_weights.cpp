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
  format.group_bytes = format.words_bytes = format.group_depth * columns * format.bits / 8;
  const auto append = [&](Role role) {
    GroupValues values{.at = format.group_bytes};
    if (!problem.has(role)) return values;
    values.type = float_type_for(problem[role].type);
    format.group_bytes += columns * bits_of(*values.type) / 8;
    return values;
  };
  format.scales = append(Role::w_scale);
  if (!shares_zero_point) format.zero_points = append(Role::w_zero_point);
  format.scales.step = format.zero_points.step = format.group_bytes;
  format.strip_bytes = matrices.depth / format.group_depth * format.group_bytes;
  return format;
}

/// The weights as floats whose bits are their words, if they can be read so.
std::optional<TensorSpec> as_words(TensorSpec w) {
  const int axis = w.rank() - 2;
  const std::int64_t steps = bits_of(f32) / bits_of(w.type);
  if (lowest_of(w.type) < 0 || w.alignment < float_bytes || w.strides[axis] != 1 ||
      w.dims[axis] % steps != 0) {
    return std::nullopt;
  }
  w.type = f32;
  w.dims[axis] /= steps;
  w.strides[axis] = steps;
  for (int each = 0; each < w.rank(); ++each) {
    if (w.dims[each] > 1 && w.strides[each] % steps != 0) return std::nullopt;
    w.strides[each] /= steps;
  }
  return w;
}

SlotGrid values_of(const Matrices& matrices, InstructionSet set) {
  const TensorSpec& w = matrices.problem[Role::w];
  return {matrices.problem.slot(Role::w),
          Grid(matrices.has_constant_weights() ? w : as_words(w).value(), matrices.w_axes.stacked(),
               set)};
}

std::optional<SlotGrid> by_groups(const Matrices& matrices, Role role, InstructionSet set) {
  Dims dims = matrices.problem[Role::w].dims;
  dims[dims.size() - 2] /= QuantizedWeights::group_depth(matrices.problem);
  return grid_for(matrices.problem, role, dims, matrices.w_axes.stacked(), set);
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
      {"constant weights, or unsigned ones in aligned words along the depth",
       [](const Request& request) {
         return Matrices(request.problem).has_constant_weights() ||
                as_words(request.problem[Role::w]);
       }},
      {"a depth and groups that are multiples of " + std::to_string(group_unit),
       [=](const Request& request) { return group(request) >= group_unit; },
       [=](const Request& request) { return "multiples of " + std::to_string(group(request)); }}};
}

QuantizedWeights::QuantizedWeights(const Matrices& matrices, InstructionSet set)
    : set_(set),
      batches_(matrices.batches),
      depth_(matrices.depth),
      columns_(matrices.columns),
      strips_(ceil_div(columns_, strip_columns())),
      shares_zero_point_(matrices.problem.has(Role::w_zero_point) &&
                         matrices.problem[Role::w_zero_point].elements() == 1),
      format_(format_for(matrices, strip_columns(), shares_zero_point_)),
      values_(values_of(matrices, set)),
      scale_(by_groups(matrices, Role::w_scale, set)),
      zero_point_(by_groups(matrices, Role::w_zero_point, set)),
      kernels_(strip_kernels(set, format_.bits)) {
  if (!matrices.has_constant_weights()) return;
  const std::int64_t bytes = cache_line + batches_ * strips_ * format_.strip_bytes + strip_overread;
  packing_ = {"strips:" + std::to_string(strip_columns()), static_cast<std::size_t>(bytes),
              weight_roles(matrices.problem)};
}

float QuantizedWeights::shared_zero_point(const Context& context) const {
  float value = 0;
  if (shares_zero_point_ && zero_point_) {
    zero_point_->grid.load(zero_point_->tensor(context.arguments), {.rows = 1, .columns = 1},
                           {&value, 1});
  }
  return value;
}

void QuantizedWeights::pack(const Context& context) const {
  *static_cast<float*>(context.packed) = shared_zero_point(context);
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
  const std::int64_t first = batch * depth_ + step;
  alignas(cache_line) std::array<float, side * side> floats;
  // Loads rows of an operand, and calls `write(its values, group)` for each strip.
  const auto copy = [&](const SlotGrid& operand, Range rows, const auto& write) {
    if (columns.size() % width > 0) floats.fill(0);
    operand.grid.load(operand.tensor(context.arguments),
                      {rows.begin, rows.size(), columns.begin, columns.size()},
                      {floats.data(), side});
    for (std::int64_t column = 0; column < columns.size(); column += width) {
      write(ConstBlock{floats.data() + column, side},
            group_at(context, batch, step, columns.begin + column));
    }
  };
  for_each_piece({0, format_.group_depth}, side, side, [&](Range rows) {
    copy(values_, {first + rows.begin, first + rows.end}, [&](ConstBlock values, std::byte* group) {
      kernels_.pack(values, rows.size(), format_.bias,
                    group + rows.begin * width * format_.bits / 8);
    });
  });
  const auto copy_values = [&](const SlotGrid& operand, const GroupValues& to) {
    const std::int64_t row = first / format_.group_depth;
    copy(operand, {row, row + 1}, [&](ConstBlock values, std::byte* group) {
      block_kernels(*to.type, set_)->store(group + to.at, {.rows = 1, .columns = width}, values);
    });
  };
  if (scale_) copy_values(*scale_, format_.scales);
  if (zero_point_ && !shares_zero_point_) copy_values(*zero_point_, format_.zero_points);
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

std::int64_t QuantizedWeights::room_floats() const {
  if (packing_) return 0;
  const std::int64_t group_floats = format_.words_bytes / float_bytes + 2 * strip_columns();
  return depth_ / format_.group_depth * group_floats + ceil_div(strip_overread, float_bytes);
}

Strip QuantizedWeights::strip(const Context& context, std::int64_t batch, Range depth,
                              std::int64_t column, float* room) const {
  if (!packing_) return transposed_strip(context, batch, depth, column, room);
  Strip strip = {format_, group_at(context, batch, depth.begin, column),
                 depth.size() / format_.group_depth};
  strip.format.bias += *static_cast<const float*>(context.packed);
  return strip;
}

/// The room gets all the words, then all the scales, then all the zero points.
Strip QuantizedWeights::transposed_strip(const Context& context, std::int64_t batch, Range depth,
                                         std::int64_t column, float* room) const {
  const std::int64_t width = strip_columns();
  const std::int64_t columns = std::min(width, columns_ - column);
  if (columns < width) std::fill_n(room, room_floats(), 0.0F);
  std::int64_t filled = 0;
  const auto append = [&](const SlotGrid& operand, std::int64_t steps_in_row) {
    const Rect rect = {(batch * depth_ + depth.begin) / steps_in_row, depth.size() / steps_in_row,
                       column, columns};
    operand.grid.load(operand.tensor(context.arguments), rect, {room + filled, width});
    const std::int64_t at = std::exchange(filled, filled + rect.rows * width);
    return GroupValues{f32, at * float_bytes, width * float_bytes};
  };
  const std::int64_t steps_in_word = bits_of(f32) / format_.bits;
  append(values_, steps_in_word);
  StripFormat format = format_;
  format.group_bytes = format.words_bytes;
  format.bias += shared_zero_point(context);
  if (scale_) format.scales = append(*scale_, format.group_depth);
  if (zero_point_ && !shares_zero_point_)
    format.zero_points = append(*zero_point_, format.group_depth);
  // The kernel fetches the next strip's words from where they lie.
  const std::int64_t next =
      values_.grid.offset((batch * depth_ + depth.begin) / steps_in_word, column) +
      width * values_.grid.columns().stride();
  format.ahead = reinterpret_cast<std::intptr_t>(values_.tensor(context.arguments)) +
                 next * float_bytes - reinterpret_cast<std::intptr_t>(room);
  return {format, reinterpret_cast<const std::byte*>(room), depth.size() / format.group_depth};
}

std::byte* QuantizedWeights::group_at(const Context& context, std::int64_t batch, std::int64_t step,
                                      std::int64_t column) const {
  return static_cast<std::byte*>(context.packed) + cache_line +
         (batch * strips_ + column / strip_columns()) * format_.strip_bytes +
         step / format_.group_depth * format_.group_bytes;
}

}  // namespace keirin::engines

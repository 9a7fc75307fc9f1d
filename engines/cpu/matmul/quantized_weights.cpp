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
  return type == bf16 || bits_of(type) <= 8 ? bf16 : f32;
}

constexpr std::int64_t header_bytes = round_up(sizeof(StripFormat), cache_line);

const StripFormat& packed_format(const Context& context) {
  return *static_cast<const StripFormat*>(context.packed);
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
      group_depth_(group_depth(matrices.problem)),
      type_(matrices.problem[Role::w].type),
      shares_zero_point_(matrices.problem.has(Role::w_zero_point) &&
                         matrices.problem[Role::w_zero_point].elements() == 1),
      values_(values_of(matrices, set)),
      scale_(by_groups(matrices, Role::w_scale, set)),
      zero_point_(by_groups(matrices, Role::w_zero_point, set)),
      format_(
          format_with(scale_ ? std::optional(float_type_for(scale_->grid.type())) : std::nullopt)),
      kernels_(strip_kernels(set, format_.bits)) {
  if (!matrices.has_constant_weights()) return;
  const std::int64_t bytes =
      header_bytes + batches_ * strips_ * format_.strip_bytes + strip_overread;
  packing_ = {"strips:" + std::to_string(strip_columns()), static_cast<std::size_t>(bytes),
              weight_roles(matrices.problem)};
}

StripFormat QuantizedWeights::format_with(std::optional<Type> scale_type) const {
  StripFormat format{.bits = bits_of(type_),
                     .bias = static_cast<float>(-lowest_of(type_)),
                     .group_depth = group_depth_};
  format.group_bytes = format.words_bytes = group_depth_ * strip_columns() * format.bits / 8;
  const auto append = [&](Type type) {
    const std::int64_t bytes = strip_columns() * bits_of(type) / 8;
    return GroupValues{type, std::exchange(format.group_bytes, format.group_bytes + bytes)};
  };
  if (scale_type) format.scales = append(*scale_type);
  if (zero_point_ && !shares_zero_point_)
    format.zero_points = append(float_type_for(zero_point_->grid.type()));
  format.scales.step = format.zero_points.step = format.group_bytes;
  format.strip_bytes = depth_ / group_depth_ * format.group_bytes;
  return format;
}

std::optional<Type> QuantizedWeights::type_of_scales(const Context& context) const {
  if (!scale_ || format_.scales.type != f32) return format_.scales.type;
  alignas(cache_line) std::array<float, side * side> floats;
  alignas(cache_line) std::array<float, side * side> narrow;
  alignas(cache_line) std::array<float, side * side> widened;
  for (const Type type : {bf16, f16}) {
    bool is_exact = true;
    for_each_piece({0, columns_}, side, 1, [&](Range columns) {
      for_each_piece({0, batches_ * depth_ / group_depth_}, side, 1, [&](Range rows) {
        if (!is_exact) return;
        scale_->grid.load(scale_->tensor(context.arguments),
                          {rows.begin, rows.size(), columns.begin, columns.size()},
                          {floats.data(), columns.size()});
        const std::int64_t count = rows.size() * columns.size();
        block_kernels(type, set_)
            ->store(narrow.data(), {.rows = 1, .columns = count}, {floats.data(), count});
        block_kernels(type, set_)
            ->load(narrow.data(), {.rows = 1, .columns = count}, {widened.data(), count});
        is_exact = std::ranges::equal(std::as_bytes(std::span(floats).first(count)),
                                      std::as_bytes(std::span(widened).first(count)));
      });
    });
    if (is_exact) return type;
  }
  return f32;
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
  auto* const format = new (context.packed) StripFormat(format_with(type_of_scales(context)));
  format->bias += shared_zero_point(context);
  const std::int64_t blocks = ceil_div(columns_, side);
  context.parallel_for(batches_ * blocks, [&](std::int64_t index, int /*worker*/) {
    for (std::int64_t step = 0; step < depth_; step += group_depth_) {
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
  for_each_piece({0, group_depth_}, side, side, [&](Range rows) {
    copy(values_, {first + rows.begin, first + rows.end}, [&](ConstBlock values, std::byte* group) {
      kernels_.pack(values, rows.size(), format_.bias,
                    group + rows.begin * width * format_.bits / 8);
    });
  });
  const auto copy_values = [&](const SlotGrid& operand, const GroupValues& to) {
    const std::int64_t row = first / group_depth_;
    copy(operand, {row, row + 1}, [&](ConstBlock values, std::byte* group) {
      block_kernels(*to.type, set_)->store(group + to.at, {.rows = 1, .columns = width}, values);
    });
  };
  if (scale_) copy_values(*scale_, packed_format(context).scales);
  if (zero_point_ && !shares_zero_point_)
    copy_values(*zero_point_, packed_format(context).zero_points);
}

void QuantizedWeights::unpack(const Context& context) const {
  const GroupValues scales = packed_format(context).scales;
  StripFormat as_stored = format_;
  as_stored.scales.type = as_stored.zero_points.type = std::nullopt;
  // Two strips may share a byte of 4-bit weights, so one thread writes them all.
  for (std::int64_t index = 0; index < batches_ * strips_; ++index) {
    const std::int64_t batch = index / strips_;
    const std::int64_t column = index % strips_ * strip_columns();
    const std::int64_t columns = std::min(strip_columns(), columns_ - column);
    for (std::int64_t step = 0; step < depth_; step += group_depth_) {
      alignas(cache_line) std::array<float, longest_group * strip_vectors * max_lanes> floats;
      const Block block = {floats.data(), strip_columns()};
      const std::byte* const group = group_at(context, batch, step, column);
      const std::int64_t row = batch * depth_ + step;
      if (void* const values = values_.tensor(context.arguments)) {
        kernels_.unpack({as_stored, group, 1}, block);
        values_.grid.store(values, {row, group_depth_, column, columns}, block);
      } else if (scale_ && scales.type) {
        block_kernels(*scales.type, set_)
            ->load(group + scales.at, {.rows = 1, .columns = columns}, block);
        scale_->grid.store(scale_->tensor(context.arguments),
                           {row / group_depth_, 1, column, columns}, block);
      }
    }
  }
}

std::int64_t QuantizedWeights::room_floats() const {
  if (packing_) return 0;
  const std::int64_t group_floats = format_.words_bytes / float_bytes + 2 * strip_columns();
  return depth_ / group_depth_ * group_floats + ceil_div(strip_overread, float_bytes);
}

Strip QuantizedWeights::strip(const Context& context, std::int64_t batch, Range depth,
                              std::int64_t column, float* room) const {
  if (!packing_) return transposed_strip(context, batch, depth, column, room);
  return {packed_format(context), group_at(context, batch, depth.begin, column),
          depth.size() / group_depth_};
}

/// The room gets all the words, then all the scales, then all the zero points.
Strip QuantizedWeights::transposed_strip(const Context& context, std::int64_t batch, Range depth,
                                         std::int64_t column, float* room) const {
  const std::int64_t width = strip_columns();
  const std::int64_t columns = std::min(width, columns_ - column);
  if (columns < width) std::fill_n(room, room_floats(), 0.0F);
  const auto* const start = reinterpret_cast<const std::byte*>(room);
  // Gives the distance from the copy to the operand's part of the next strip.
  const auto append = [&](const SlotGrid& operand, std::int64_t steps_in_row,
                          GroupValues* values = nullptr) {
    const Rect rect = {(batch * depth_ + depth.begin) / steps_in_row, depth.size() / steps_in_row,
                       column, columns};
    const void* const tensor = operand.tensor(context.arguments);
    float* const copy = std::exchange(room, room + rect.rows * width);
    operand.grid.load(tensor, rect, {copy, width});
    if (values != nullptr)
      *values = {f32, reinterpret_cast<std::byte*>(copy) - start, width * float_bytes};
    return reinterpret_cast<std::intptr_t>(tensor) - reinterpret_cast<std::intptr_t>(copy) +
           operand.grid.offset(rect.row, column + width) * bits_of(operand.grid.type()) / 8;
  };
  Strip strip = {format_, start, depth.size() / group_depth_};
  StripFormat& format = strip.format;
  format.group_bytes = format.words_bytes;
  format.bias += shared_zero_point(context);
  strip.ahead = append(values_, bits_of(f32) / format.bits);
  if (scale_) strip.scales_ahead = append(*scale_, format.group_depth, &format.scales);
  if (zero_point_ && !shares_zero_point_)
    append(*zero_point_, format.group_depth, &format.zero_points);
  return strip;
}

std::byte* QuantizedWeights::group_at(const Context& context, std::int64_t batch, std::int64_t step,
                                      std::int64_t column) const {
  const StripFormat& format = packed_format(context);
  return static_cast<std::byte*>(context.packed) + header_bytes +
         (batch * strips_ + column / strip_columns()) * format.strip_bytes +
         step / group_depth_ * format.group_bytes;
}

}  // namespace keirin::engines

#include "engines/cpu/conv/winograd_form.hpp"

#include <keirin/needs.hpp>
#include <limits>

#include "engines/cpu/conv/estimates.hpp"
#include "engines/cpu/conv/winograd_guard.hpp"
#include "engines/cpu/prepared.hpp"

namespace keirin::engines {
namespace {

constexpr std::array tile_sizes = {4, 2};

/// More points multiply the rounding error, and two axes square that. Those that a stride adds
/// mix with no others, and do not count.
bool fits(const ConvShape& shape, int tile) {
  const std::int64_t height = shape.height().taps;
  const std::int64_t width = shape.width().taps;
  const std::int64_t most_points = height == 1 || width == 1 ? 8 : 6;
  const std::int64_t taps = std::max(height, width);
  return taps > 1 && height % 2 == 1 && width % 2 == 1 && tile + taps - 1 <= most_points;
}

bool has_integers(const Request& request) { return is_integer(request.problem[Role::x].type); }

/// With a stride, the last input meets only the last tap. In a tile that reaches beyond the result
/// it would meet the first too, and leave the rounding error of that product in its neighbours.
bool ends_cleanly(const SpatialAxis& axis, int tile) {
  return axis.stride == 1 || axis.output % tile == 0 ||
         axis.input_at(axis.output - 1, axis.taps - 1) >= axis.input;
}

/// Only a forward convolution of floats has forms with a stride.
bool takes_strides(const Request& request) {
  if (needs::unstrided().holds(request)) return true;
  const ConvShape shape(request.problem);
  const auto has_form = [](const SpatialAxis& axis) {
    return axis.stride == 1 ||
           (axis.stride == 2 && axis.taps == 3 && ends_cleanly(axis, tile_sizes.back()));
  };
  return request.problem.kind() == OpKind::conv && !has_integers(request) &&
         shape.depth().stride == 1 && has_form(shape.height()) && has_form(shape.width());
}

/// F(2x2, 3x3) only adds and halves, so it is exact on 8-bit integers: its factors fit in 16 bits
/// and, up to this depth, its sums in 32. They reach the epilogue as floats.
bool is_exact(const Request& request) {
  constexpr std::int64_t most_depth = 1200;
  const Problem& problem = request.problem;
  const auto is_byte = [&](Role role) {
    return is_integer(problem[role].type) && bits_of(problem[role].type) == 8;
  };
  const ConvShape shape(problem);
  return problem.kind() == OpKind::conv && is_byte(Role::x) && problem[Role::w].type == s8 &&
         shape.height().taps == 3 && shape.width().taps == 3 &&
         shape.depth().taps * shape.inputs <= most_depth && !problem.has(Role::w_zero_point) &&
         (!problem.has(Role::x_zero_point) || is_byte(Role::x_zero_point)) &&
         (!problem.has(Role::x_scale) || problem[Role::x_scale].elements() == 1) &&
         (!problem.has(Role::w_scale) || !Convolution(problem).problem.has(Role::w_scale)) &&
         !needs_whole_sums(Convolution(problem).problem);
}

/// The inputs take longer to transform if there are so few tiles that threads share the output
/// channels, and each does them all, and again if a task's points are many times L2 (Zen 3).
int spreading_penalty(const Request& request, const ConvShape& shape, const WinogradForm& form) {
  const std::size_t task_bytes = form.points() * std::min(form.tiles(), fewest_tiles) *
                                 shape.depth().taps * shape.inputs * sizeof(float);
  return 1 + (form.tiles() < fewest_tiles && shape.outputs > max_lanes) +
         (task_bytes > 8 * request.device.l2_bytes);
}

// For each point: a vector through both passes, and setting up the passes for a row of tiles.
constexpr double transform_cycles = 5;
constexpr double row_cycles = 16;

/// The input channels are the columns of its products, and the tiles their depth.
double weight_gradient_cycles(const Request& request, const ConvShape& shape, int tile) {
  const WinogradForm form(shape, tile);
  const auto planes = static_cast<double>(shape.depth().taps);
  const double input_vectors = planes * vectors_for(request, shape.inputs);
  const double spread = form.tiles() * (input_vectors + vectors_for(request, shape.outputs));
  // A vector of sums is stored and then interpolated, which takes as long as two transforms.
  const double transformed = spread + 2 * shape.outputs * input_vectors;
  return form.points() *
         (transformed * transform_cycles + form.planes * form.height.tiles * row_cycles +
          multiplying_cycles(request, shape.outputs, planes * form.tiles(), shape.inputs));
}

double form_cycles(const Request& request, const ConvShape& original, int tile) {
  const Problem& problem = request.problem;
  if (problem.kind() == OpKind::conv_weight_gradient) {
    return weight_gradient_cycles(request, original, tile);
  }
  const std::int64_t merged = groups_to_merge(original, request);
  const ConvShape shape = original.with_groups_merged(merged);
  const WinogradForm form(shape, tile);
  const std::int64_t depth = shape.depth().taps * shape.inputs;
  const double rows = static_cast<double>(form.planes) * form.height.tiles;
  // Threads that take groups do not share one product.
  const bool shares_product = shape.groups == 1;
  const double output_vectors = vectors_for(request, shape.outputs);
  const double input_vectors = shape.depth().taps * vectors_for(request, shape.inputs) *
                               (shares_product ? spreading_penalty(request, shape, form) : 1);
  double transformed = form.tiles() * (input_vectors + output_vectors);
  if (problem.operands[problem.slot(Role::w)].access != Access::constant) {
    transformed += depth * output_vectors;
  }
  // Each pixel's outputs are then checked and stored, with no products to hide that (Zen 5).
  constexpr double pixel_cycles = 16;
  constexpr double output_cycles = 0.75;
  // Fewer rows than this, shared among threads, wait for the multiplier's latency (Zen 3).
  const std::int64_t product_rows = std::max<std::int64_t>(form.tiles(), shares_product ? 10 : 0);
  return (form.points() * (transformed * transform_cycles + rows * row_cycles) +
          shape.pixels() * (pixel_cycles + output_cycles * shape.outputs) +
          product_cycles(request, shape.groups, product_rows, form.points() * depth,
                         shape.outputs)) /
         merged;
}

bool suits(const Request& request, const ConvShape& shape, int tile) {
  return fits(shape, tile) && ends_cleanly(shape.height(), tile) &&
         ends_cleanly(shape.width(), tile) && (tile == 2 || !has_integers(request));
}

/// The fastest first.
std::vector<int> tile_sizes_that_fit(const Request& request, const ConvShape& shape) {
  std::vector<int> tiles(tile_sizes.begin(), tile_sizes.end());
  std::erase_if(tiles, [&](int tile) { return !suits(request, shape, tile); });
  std::stable_sort(tiles.begin(), tiles.end(), [&](int a, int b) {
    return form_cycles(request, shape, a) < form_cycles(request, shape, b);
  });
  return tiles;
}

bool pays(const Request& request) {
  const ConvShape shape(request.problem);
  const InstructionSet set = instruction_set_of(request.device);
  if (has_integers(request) && set.has_int8_dot()) return false;
  const bool has_dot_product = request.problem[Role::x].type == bf16 && set.bf16_dot;
  return winograd_cycles(request) < direct_cycles(request, shape) / (has_dot_product ? 2 : 1);
}

WinogradAxis cut(const SpatialAxis& axis, int tile) {
  const int outputs = axis.taps == 1 ? 1 : tile;
  return {outputs, static_cast<int>(axis.taps), static_cast<int>(axis.stride),
          ceil_div(axis.output, outputs)};
}

}  // namespace

WinogradForm::WinogradForm(const ConvShape& shape, int tile)
    : height(cut(shape.height(), tile)),
      width(cut(shape.width(), tile)),
      planes(shape.batch * shape.depth().output) {}

double winograd_cycles(const Request& request) {
  const ConvShape shape(request.problem);
  double least = std::numeric_limits<double>::infinity();
  if (!takes_strides(request) || !needs::undilated().holds(request)) return least;
  for (const int tile : tile_sizes) {
    if (suits(request, shape, tile)) least = std::min(least, form_cycles(request, shape, tile));
  }
  return least;
}

std::int64_t groups_to_merge(const ConvShape& shape, const Request& request) {
  const Problem& problem = request.problem;
  if (!problem.has(Role::w) || problem.has(Role::w_scale) || problem.has(Role::x_scale)) return 1;
  std::int64_t count = std::max<std::int64_t>(1, max_lanes / std::max(shape.inputs, shape.outputs));
  while (shape.groups % count != 0) --count;
  return count;
}

Engine winograd_engine(std::string name, std::vector<OpKind> ops,
                       Config (*config_with)(const Request&, int),
                       Config (*direct)(const Request&)) {
  const Need window = {
      "a window of 3 or 5 taps a side, or a line of 3, 5 or 7",
      [](const Request& request) { return fits(ConvShape(request.problem), tile_sizes.back()); },
      [](const Request& request) {
        const ConvShape shape(request.problem);
        return std::to_string(shape.height().taps) + 'x' + std::to_string(shape.width().taps);
      }};
  const Need strides = {
      "stride 1, or in a forward convolution of floats 2 over three taps, with an even "
      "number of outputs or a last tap in the padding",
      takes_strides, needs::unstrided().found};
  const Need types = {"floats, or 8-bit integers on which it is exact", [](const Request& request) {
                        return !has_integers(request) || is_exact(request);
                      }};
  const Need terms = {"at least one pixel and one channel", [](const Request& request) {
                        const ConvShape shape(request.problem);
                        return shape.pixels() > 0 && shape.inputs > 0 && shape.outputs > 0;
                      }};
  const auto configs = [config_with, direct](const Request& request) {
    const bool needs_guard = !has_integers(request);
    const Config fallback = needs_guard ? direct(request) : Config{};
    std::vector<Config> list;
    for (const int tile : tile_sizes_that_fit(request, ConvShape(request.problem))) {
      list.push_back(config_with(request, tile));
      if (needs_guard) list.back() = guarded(std::move(list.back()), fallback, request.problem);
      list.back().knobs = {{"tile", std::to_string(tile)}};
    }
    return list;
  };
  return {
      .name = std::move(name),
      .version = "2",
      .ops = std::move(ops),
      .notes = {Note::winograd},
      .in_place = {Role::extra},
      .typed_steps = true,
      .needs = conv_needs({window, strides, needs::undilated(), types, terms}),
      .priority = {{"it is estimated to beat the direct algorithm", pays, 60}, {.priority = 20}},
      .configs = configs,
      .build = take_prepared};
}

}  // namespace keirin::engines

// The forward pass blends a tile of outputs into a block, which the epilogue stores in any layout.
// In the gradient many outputs add to one pixel. So a task there owns some channels of one image,
// and goes through all the outputs that read it, in an order that the threads do not change.
#include <keirin/needs.hpp>

#include "engines/cpu/sampling/tiles.hpp"
#include "engines/cpu/simd/epilogue.hpp"

namespace keirin::engines::sampling {
namespace {

using Describe = Sampler (*)(const Problem&, InstructionSet);

Kernel forward_kernel(const Problem& problem, const Sampler& sampler, InstructionSet set) {
  const Tiles tiles(problem, sampler);
  const Blender x(problem, sampler.takes_max, set);
  const Epilogue epilogue(problem, image_axes(problem[Role::x].rank()), set);
  return {[=, locate = sampler.locate](const Context& context) {
    const Arguments& arguments = context.arguments;
    tiles.check_images(arguments);
    tiles.for_each(context, [&](const Tile& tile, int worker) {
      locate(arguments, x.strides(), tile);
      x.for_each_channel_block([&](Range channels) {
        const Rect rect = tiles.rect(tile, channels);
        const Block plain = epilogue.plain_block(arguments, rect);
        const Block block =
            plain.data ? plain : Block{tiles.block(context, worker, 0), rect.columns};
        x.blend(arguments, tile, tiles.image_of(arguments, tile.item), channels, block);
        if (!plain.data) epilogue.finish(arguments, rect, block);
      });
    });
  }};
}

/// How the gradient with respect to the images is cut into tasks, each with its sums in floats.
struct Shares {
  Shares(const Dims& images, double cycles, int threads) : pixels(images.from(2).product()) {
    // Each task finds the stencils anew, which is little work beside this many channels.
    constexpr std::int64_t most_channels = 64;
    const std::int64_t wanted = std::min<std::int64_t>(threads, task_count(cycles, threads));
    const std::int64_t parts = ceil_div(wanted, std::max<std::int64_t>(images[0], 1));
    channels =
        std::min({images[1], most_channels, round_up(ceil_div(images[1], parts), max_lanes)});
    per_image = channels == 0 ? 0 : ceil_div(images[1], channels);
    tasks = pixels == 0 ? 0 : images[0] * per_image;
    buffers = std::min<std::int64_t>(tasks, threads);
  }

  std::int64_t buffer_bytes() const {
    return round_up(pixels * channels * sizeof(float), cache_line);
  }

  std::int64_t pixels;
  std::int64_t channels;
  std::int64_t per_image;
  std::int64_t tasks;
  std::int64_t buffers;  ///< One for each task or for each worker, whichever are fewer.
};

class Gradient {
 public:
  Gradient(const Request& request, Sampler sampler, InstructionSet set)
      : sampler_(std::move(sampler)),
        dims_(request.problem[Role::result].dims),
        tiles_(request.problem, sampler_),
        shares_(dims_, tiles_.cycles(), request.threads),
        sums_at_(tiles_.workspace(request.threads)),
        sum_strides_(row_major.strides_for(dims_.from(2))),
        kernels_(gradient_kernels(set)),
        dy_(request.problem[Role::dy], image_axes(dims_.size()), set),
        epilogue_(request.problem, image_axes(dims_.size()), set) {
    for (std::int64_t& stride : sum_strides_) stride *= shares_.channels;
    if (!request.problem.has(Role::dgrid)) return;
    x_.emplace(request.problem, false, set);
    dgrid_.emplace(request.problem[Role::dgrid], points_by_coordinates(dims_.size()), set);
  }

  void operator()(const Context& context) const {
    tiles_.check_images(context.arguments);
    if (dgrid_) {
      tiles_.for_each(context, [&](const Tile& tile, int worker) {
        differentiate_points(context, tile, worker);
      });
    }
    context.parallel_for(shares_.tasks, [&](std::int64_t task, int worker) {
      const std::int64_t buffer = shares_.buffers == shares_.tasks ? task : worker;
      std::byte* const sums = context.workspace + sums_at_ + buffer * shares_.buffer_bytes();
      const std::int64_t first = task % shares_.per_image * shares_.channels;
      scatter_into(context, worker, task / shares_.per_image,
                   {first, std::min(dims_[1], first + shares_.channels)},
                   reinterpret_cast<float*>(sums));
    });
  }

 private:
  ConstBlock dy_of(const Context& context, int worker, const Rect& rect) const {
    return dy_.view(context.arguments.get(Role::dy), rect, tiles_.block(context, worker, 0));
  }

  void scatter_into(const Context& context, int worker, std::int64_t image, Range channels,
                    float* sums) const {
    std::fill_n(sums, shares_.pixels * shares_.channels, 0.F);
    const Range items = tiles_.items_near(image);
    for (std::int64_t item = items.begin; item < items.end; ++item) {
      if (tiles_.image_of(context.arguments, item) != image) continue;
      for (std::int64_t index = 0; index < tiles_.per_item(); ++index) {
        const Tile tile = tiles_.tile(context, worker, item * tiles_.per_item() + index);
        sampler_.locate(context.arguments, sum_strides_, tile);
        kernels_.scatter(stencils_of(tile), dy_of(context, worker, tiles_.rect(tile, channels)),
                         channels.size(), sums);
      }
    }
    epilogue_.finish(context.arguments,
                     {image * shares_.pixels, shares_.pixels, channels.begin, channels.size()},
                     {sums, shares_.channels});
  }

  /// A coordinate's gradient is dy's dot product with the slope of the image along it.
  void differentiate_points(const Context& context, const Tile& tile, int worker) const {
    constexpr int most_axes = 3;
    const std::int64_t axes = std::ssize(sampler_.slopes);
    float sums[most_tile_outputs * most_axes] = {};
    for (std::int64_t axis = 0; axis < axes && dims_[1] > 0; ++axis) {
      sampler_.slopes[axis](context.arguments, x_->strides(), tile);
      x_->for_each_channel_block([&](Range channels) {
        const Rect rect = tiles_.rect(tile, channels);
        const Block slopes = {tiles_.block(context, worker, 1), rect.columns};
        x_->blend(context.arguments, tile, tile.item, channels, slopes);
        kernels_.add_dots(slopes, dy_of(context, worker, rect), rect.rows, rect.columns,
                          {sums + axis, axes});
      });
    }
    dgrid_->store(context.arguments.get(Role::dgrid), tiles_.rect(tile, {0, axes}), {sums, axes});
  }

  Sampler sampler_;
  Dims dims_;
  Tiles tiles_;
  Shares shares_;
  std::size_t sums_at_;
  Dims sum_strides_;
  GradientKernels kernels_;
  Grid dy_;
  Epilogue epilogue_;
  std::optional<Blender> x_;
  std::optional<Grid> dgrid_;
};

Need narrow_data() {
  return needs::operands("data of at most 32 bits", [](const Problem&, const Operand& operand) {
    return operand.role == Role::indices || bits_of(operand.spec.type) <= bits_of(f32);
  });
}

/// Refusing planes makes the planner transpose them, which pays unless little of them is read.
Need adjacent_channels_or_few_samples(Describe describe) {
  const auto holds = [describe](const Request& request) {
    const Problem& problem = request.problem;
    const bool is_gradient = problem.has(Role::dy);
    if (is_gradient && !problem.has(Role::dgrid)) return true;
    const TensorSpec& x = problem[Role::x];
    if (has_adjacent_channels(x) || x.elements() == 0) return true;
    // Picking an element from a plane takes about as long as transposing two (Zen 5).
    constexpr double pick_cost = 2;
    const auto pixels = describe(problem, instruction_set_of(request.device)).usual_pixels;
    const auto outputs = problem[is_gradient ? Role::dy : Role::result].elements();
    return pick_cost * pixels * outputs < static_cast<double>(x.elements());
  };
  return {"x with adjacent channels, or few samples of it", holds, [](const Request& request) {
            return "strides " + to_string(request.problem[Role::x].strides);
          }};
}

}  // namespace

Engine sampling_engine(std::string name, OpKind op, Describe describe) {
  const auto configs = [describe](const Request& request) {
    const Problem& problem = request.problem;
    const Tiles tiles(problem, describe(problem, instruction_set_of(request.device)));
    std::size_t workspace = tiles.workspace(request.threads);
    if (problem.has(Role::dy)) {
      const Shares shares(problem[Role::result].dims, tiles.cycles(), request.threads);
      workspace += shares.buffers * shares.buffer_bytes();
    }
    return std::vector<Config>{{.workspace = workspace}};
  };
  const auto build = [describe](const Request& request, const Config& /*config*/) {
    const InstructionSet set = instruction_set_of(request.device);
    const Sampler sampler = describe(request.problem, set);
    return request.problem.has(Role::dy) ? Kernel{Gradient(request, sampler, set)}
                                         : forward_kernel(request.problem, sampler, set);
  };
  return {.name = std::move(name),
          .ops = {op},
          .in_place = {Role::extra},
          .needs = {narrow_data(), needs::type(Role::x, {f32, bf16, f16}),
                    adjacent_channels_or_few_samples(describe)},
          .priority = {{.priority = 50}},
          .configs = configs,
          .build = build};
}

}  // namespace keirin::engines::sampling

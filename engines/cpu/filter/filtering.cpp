// A tile of the result is made by a sweep along each spatial axis, or by one over whole windows,
// with vectors across the channels, and what lies between two sweeps stays in the cache. Tensors
// whose channels are adjacent are read and written where they lie. Any others pass through a tile
// of floats in scratch, and so does a result that has an epilogue. Only gathering, whose vectors
// lie along the rows, takes a channels-first tensor as it is.
#include "engines/cpu/filter/filtering.hpp"

#include <keirin/needs.hpp>
#include <limits>

#include "engines/cpu/filter/path.hpp"
#include "engines/cpu/filter/row_gather.hpp"
#include "engines/cpu/filter/traversal.hpp"
#include "engines/cpu/prepared.hpp"
#include "engines/cpu/simd/at_most.hpp"
#include "engines/cpu/simd/axes.hpp"
#include "engines/cpu/simd/epilogue.hpp"

namespace keirin::engines::filter {
namespace {

/// Planning makes a table with some fifty bytes for each position.
constexpr std::int64_t most_positions = 1 << 24;

std::int64_t longest_axis(const Problem& problem) {
  return std::max(std::ranges::max(problem[input_of(problem)].dims.from(2)),
                  std::ranges::max(problem[Role::result].dims.from(2)));
}

/// An empty result has no tiles, and its kernel is never run.
struct Nothing {
  static std::size_t workspace() { return 0; }
  static void run(const Context& /*context*/) {}
};

/// What only running needs.
struct Tables {
  std::optional<Epilogue> epilogue;
  std::optional<RowGather> gather;
};

class Filtering {
 public:
  Filtering(FilterWork work, const Path& path, const Request& request)
      : work_(std::move(work)),
        path_(path),
        element_bytes_(path.tiling_terms.element_bytes),
        input_slot_(request.problem.slot(input_of(request.problem))),
        result_slot_(request.problem.slot(Role::result)),
        indices_slot_(request.problem.slot(Role::indices)),
        input_(request.problem.operands[input_slot_].spec),
        result_(request.problem[Role::result]),
        tiling_(work_.filter, path.tiling_terms, request),
        threads_(tiling_.tasks() > 1 ? request.threads : 1) {
    const Problem problem = path.as_staged(request.problem);
    const TensorSpec& input = problem.operands[input_slot_].spec;
    const InstructionSet set = instruction_set_of(request.device);
    const GridAxes axes = image_axes(input.rank());
    if (path.stages_input) input_grid_.emplace(input, axes, set);
    if (indices_slot_ >= 0) {
      indices_.emplace(problem[Role::indices], axes, set);
      index_images_.emplace(problem[Role::indices]);
    }
    reserve_scratch();
  }

  std::size_t workspace() const { return scratch_.workspace(threads_); }

  Tables tables(const Request& request) const {
    const Problem problem = path_.as_staged(request.problem);
    const InstructionSet set = instruction_set_of(request.device);
    Tables tables;
    if (path_.stages_result)
      tables.epilogue.emplace(problem, image_axes(problem[Role::result].rank()), set);
    if (path_.method == Method::gather) {
      const std::int64_t channels = path_.tiling_terms.planar ? 1 : tiling_.most_channels();
      tables.gather = {gather_kernel(work_.fold, problem.operands[input_slot_].spec.type, set),
                       gather_tables(work_, tiling_.pieces(width), channels, set.lanes())};
    }
    return tables;
  }

  void run(const Context& context, const Tables& tables) const {
    context.parallel_for(tiling_.tasks(), [&](std::int64_t task, int worker) {
      const Range tiles = part_of(tiling_.tiles(), tiling_.tasks(), task);
      for (std::int64_t index = tiles.begin; index < tiles.end; ++index) {
        run_tile(context.arguments, tables, tiling_.tile(index),
                 scratch_.at<std::byte>(context, worker, 0));
      }
    });
  }

 private:
  /// Where in scratch a volume is, and its labels.
  struct Place {
    std::int64_t values = 0;
    std::int64_t labels = 0;
  };

  /// There is a place before each sweep and one after the last.
  void reserve_scratch() {
    Dims sizes = {tiling_.most_inputs(depth), tiling_.most_inputs(height),
                  tiling_.most_inputs(width), tiling_.most_channels()};
    if (path_.stages_input) places_[0].values = scratch_.reserve_floats(sizes.product());
    if (path_.stages_indices) places_[0].labels = scratch_.reserve_floats(sizes.product());
    if (path_.method != Method::separable) {
      sources_at_ = scratch_.reserve(work_.filter[depth].most_taps() *
                                     work_.filter[height].most_taps() * sizeof(SourceLine));
      for (const int axis : {depth, height}) sizes[axis] = tiling_.most_outputs(axis);
    }
    for (int sweep = 1; sweep <= path_.order.size(); ++sweep) {
      sizes[path_.order[sweep - 1]] = tiling_.most_outputs(path_.order[sweep - 1]);
      if (sweep < path_.order.size() || path_.stages_result) {
        places_[sweep].values = scratch_.reserve(sizes.product() * element_bytes_);
      }
      if (work_.fold == Fold::labelled_max) {
        places_[sweep].labels = scratch_.reserve_floats(sizes.product());
      }
    }
  }

  Volume dense(std::byte* data, const Box& box, const Tile& tile) const {
    const std::int64_t pixel = tile.channels.size() * element_bytes_;
    const std::int64_t row = box[width].size() * pixel;
    return {data, {box[height].size() * row, row, pixel}, element_bytes_};
  }

  LabelledVolume dense(const Place& place, const Box& box, const Tile& tile,
                       std::byte* scratch) const {
    return {dense(scratch + place.values, box, tile),
            work_.fold == Fold::labelled_max ? dense(scratch + place.labels, box, tile) : Volume{}};
  }

  Volume load(const Grid& grid, const void* tensor, const Tile& tile, std::byte* to) const {
    const Volume staged = dense(to, tile.inputs, tile);
    input_.for_each_run(tile, tile.inputs, staged,
                        [&](const Rect& rect, Block block) { grid.load(tensor, rect, block); });
    return staged;
  }

  void run_tile(const Arguments& arguments, const Tables& tables, const Tile& tile,
                std::byte* scratch) const {
    void* const input = arguments.buffers[input_slot_];
    LabelledVolume from = {path_.stages_input
                               ? load(*input_grid_, input, tile, scratch + places_[0].values)
                               : input_.volume(input, tile, tile.inputs)};
    if (work_.fold == Fold::route) {
      void* const indices = arguments.buffers[indices_slot_];
      from.labels = path_.stages_indices
                        ? load(*indices_, indices, tile, scratch + places_[0].labels)
                        : index_images_->volume(indices, tile, tile.inputs);
    }
    LabelledVolume result = dense(places_[path_.order.size()], tile.outputs, tile, scratch);
    if (!path_.stages_result) {
      result.values = result_.volume(arguments.buffers[result_slot_], tile, tile.outputs);
    }
    if (path_.method == Method::separable) {
      sweep_each_axis(tile, from, result, scratch);
    } else {
      AxisSweep sweep = sweep_along(width, tile, path_.first);
      if (tables.gather) sweep.gather = &*tables.gather;
      sweep_directly(sweep, work_.filter, tile, from, result,
                     reinterpret_cast<SourceLine*>(scratch + sources_at_));
    }
    if (result.labels.data) store_indices(arguments.buffers[indices_slot_], tile, result.labels);
    if (!path_.stages_result) return;
    result_.for_each_run(tile, tile.outputs, result.values, [&](const Rect& rect, Block block) {
      tables.epilogue->finish(arguments, rect, block);
    });
  }

  AxisSweep sweep_along(int axis, const Tile& tile, const FoldKernels* kernels) const {
    return {.kernels = kernels,
            .sliding = path_.sliding[axis],
            .filter = &work_.filter[axis],
            .outputs = tile.outputs[axis],
            .first_input = tile.inputs[axis].begin,
            .channels = tile.channels.size(),
            .without_taps = work_.without_taps};
  }

  void sweep_each_axis(const Tile& tile, LabelledVolume from, const LabelledVolume& result,
                       std::byte* scratch) const {
    Box box = tile.inputs;
    for (int done = 0; done < path_.order.size(); ++done) {
      const int axis = static_cast<int>(path_.order[done]);
      box[axis] = tile.outputs[axis];
      const LabelledVolume to =
          done + 1 == path_.order.size() ? result : dense(places_[done + 1], box, tile, scratch);
      sweep_axis(sweep_along(axis, tile, done == 0 ? path_.first : path_.later), work_.filter, axis,
                 box, from, to);
      from = to;
    }
  }

  void store_indices(void* indices, const Tile& tile, const Volume& labels) const {
    result_.for_each_run(tile, tile.outputs, labels, [&](const Rect& rect, Block block) {
      // An index without a tap has all bits set, which infinity gives only in u8.
      if (indices_->type() == s32) {
        std::replace(block.data, block.row(rect.rows), std::numeric_limits<float>::infinity(),
                     -1.F);
      }
      indices_->store(indices, rect, block);
    });
  }

  FilterWork work_;
  Path path_;
  std::int64_t element_bytes_;
  int input_slot_;
  int result_slot_;
  int indices_slot_;
  Images input_;
  Images result_;
  std::optional<Images> index_images_;
  std::optional<Grid> input_grid_;
  std::optional<Grid> indices_;
  Tiling tiling_;
  int threads_;
  Scratch scratch_;
  std::int64_t sources_at_ = 0;
  std::array<Place, filter_axes + 1> places_;
};

}  // namespace

Engine filter_engine(std::string name, OpKind op, FilterWork (*describe)(const Problem&)) {
  const auto configs = [describe](const Request& request) {
    if (request.problem[Role::result].elements() == 0) {
      return std::vector<Config>{prepared<Nothing>()};
    }
    FilterWork work = describe(request.problem);
    for (AxisFilter& axis : work.filter) axis.find_runs();
    std::vector<Config> all;
    for (const Path& path : paths_for(work, request)) {
      all.push_back(prepared<Filtering>(work, path, request));
      all.back().knobs = {{"method", name_of(path.method)}};
    }
    return all;
  };
  return {.name = std::move(name),
          .ops = {op},
          .in_place = {Role::extra},
          .needs = {needs::single_precision(),
                    at_most(most_positions, "positions along an axis", longest_axis)},
          .priority = {{.priority = 50}},
          .configs = configs,
          .build = take_prepared};
}

}  // namespace keirin::engines::filter

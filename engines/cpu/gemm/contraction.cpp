#include "engines/cpu/gemm/contraction.hpp"

#include "engines/cpu/gemm/integer_sums.hpp"
#include "engines/cpu/gemm/split_sums.hpp"
#include "engines/cpu/prepared.hpp"

namespace keirin::engines {
namespace {

/// A quarter of the usual depth block.
constexpr std::int64_t short_steps = 256;

class Contraction {
 public:
  Contraction(ContractionParts parts, const Request& request)
      : kernels_(tile_kernels(instruction_set_of(request.device), parts.arithmetic)),
        left_(std::move(parts.left)),
        right_(std::move(parts.right)),
        integer_sums_(kernels_.sums_integers
                          ? std::optional(IntegerSums(request.problem,
                                                      parts.shape.steps() * kernels_.step_depth))
                          : std::nullopt),
        blocking_(parts.shape, terms(parts, request.problem), kernels_, request),
        epilogue_(parts.problem, parts.result_axes, instruction_set_of(request.device),
                  kernels_.sums_integers),
        shows_blocks_(parts.premise.has_value()),
        outgrows_caches_(outgrows_caches(parts.problem[Role::result].bytes(), request.device)),
        waits_for_weights_(parts.shape.rows <= few_rows && packs_beyond_caches(request.device)),
        most_upcoming_(kept_in_l2(request.device)),
        does_parts_(blocking_.threads() == request.threads && blocking_.sum_parts() == 1 &&
                    !(integer_sums_ && integer_sums_->may_refuse_zero_points())),
        line_rows_(parts.line_rows) {
    left_->reserve(blocking_, scratch_);
    right_->reserve(blocking_, scratch_);
    epilogue_at_ = scratch_.reserve_floats(epilogue_.scratch_floats(blocking_.most_columns()));
    start_at_ = scratch_.reserve_floats(blocking_.most_columns());
    // Sums that are complete after one depth block need only the strip in hand.
    const std::int64_t strip = std::min(blocking_.strip_columns(), blocking_.most_columns());
    const std::int64_t held = blocking_.depth_blocks() > 1 ? blocking_.most_columns() : strip;
    strip_columns_ = round_up(strip, kernels_.panel_columns);
    right_stays_ = parts.shape.batches == 1 && parts.shape.rows > tile_rows &&
                   blocking_.depth_blocks() == 1 && strip >= parts.shape.columns;
    const std::int64_t sums = blocking_.most_rows() * round_up(held, strip_columns_);
    if (blocking_.depth_blocks() > 1 || !epilogue_.ends_in_registers()) {
      sums_at_ = scratch_.reserve_floats(sums);
    }
    if (has_totals()) totals_at_ = scratch_.reserve(sums * sizeof(std::int64_t));
    const ProductShape& shape = blocking_.shape();
    split_ = {.offset = scratch_.workspace(blocking_.threads()),
              .parts = blocking_.sum_parts(),
              .rows = shape.batches * shape.rows,
              .pitch = round_up(shape.columns, max_lanes)};
  }

  std::vector<Knob> knobs() const {
    if (!shows_blocks_) return {};
    return {{"mc", std::to_string(blocking_.most_rows())},
            {"nc", std::to_string(blocking_.most_columns())},
            {"kc", std::to_string(blocking_.most_steps())}};
  }
  std::size_t workspace() const { return split_.workspace(); }
  std::optional<Packing> packing() const { return right_->packing(); }
  void pack(const Context& context) const {
    if (integer_sums_) integer_sums_->check_zero_points(context.arguments);
    right_->pack(context);
  }
  bool is_lossless() const { return right_->is_lossless(); }
  void unpack(const Context& context) const { right_->unpack(context); }

  RowTables tables(const Request& /*request*/) const { return left_->tables(); }

  void run(Context context, const RowTables& tables) const {
    if (integer_sums_) integer_sums_->check_zero_points(context.arguments);
    context.threads = std::min(context.threads, blocking_.threads());
    context.parallel_for(blocking_.tasks(), [&](std::int64_t index, int worker) {
      run_task(context, index, worker, tables);
    });
    if (split_.parts > 1) add_parts(context);
  }

  bool does_shares() const { return does_parts_; }
  void run_share(const Context& context, std::int64_t share, std::int64_t shares, int worker,
                 const RowTables& tables) const {
    const Range tasks = part_of(blocking_.tasks(), shares, share);
    for (std::int64_t index = tasks.begin; index < tasks.end; ++index) {
      run_task(context, index, worker, tables);
    }
  }

  bool does_lines() const { return does_parts_ && line_rows_ > 0 && blocking_.cuts_at(line_rows_); }
  void run_lines(const Context& context, Range lines, int worker, const RowTables& tables) const {
    const Range rows = {lines.begin * line_rows_, lines.end * line_rows_};
    blocking_.for_each_task_in(rows, [&](const TaskExtent& extent) {
      multiply({extent, context, scratch_.at<std::byte>(context, worker, 0), &tables});
    });
  }

 private:
  void run_task(const Context& context, std::int64_t index, int worker,
                const RowTables& tables) const {
    multiply({blocking_.task(index), context, scratch_.at<std::byte>(context, worker, 0), &tables,
              outgrows_caches_});
  }

  bool packs_beyond_caches(const DeviceFacts& device) const {
    const std::optional<Packing> packed = packing();
    return packed && outgrows_caches(packed->bytes, device);
  }

  bool has_totals() const { return integer_sums_ && integer_sums_->outgrow_s32(); }

  BlockingTerms terms(const ContractionParts& parts, const Problem& problem) const {
    BlockingTerms terms{.most_rows = parts.interleaved_rows,
                        .may_split_sums = !kernels_.sums_integers && !has_invariant_rows(problem),
                        .interleaves_batches = parts.interleaved_rows > 0};
    left_->set_terms(terms);
    right_->set_terms(terms);
    const auto limit_steps = [&](std::int64_t most) {
      terms.most_steps = terms.most_steps == 0 ? most : std::min(terms.most_steps, most);
    };
    if (has_totals()) limit_steps(IntegerSums::block_terms / kernels_.step_depth);
    if (parts.premise == Premise::cold_right) terms.column_cycles += waiting_cycles;
    if (parts.premise == Premise::cold_left) terms.row_cycles += waiting_cycles;
    if (parts.premise == Premise::short_depth) limit_steps(short_steps);
    return terms;
  }

  Rect rect_of(const Task& task) const {
    return {task.batch * blocking_.shape().rows + task.rows.begin, task.rows.size(),
            task.columns.begin, task.columns.size()};
  }

  /// What a task's first depth block starts from, and what its last ends with.
  struct Ends {
    const float* start;
    TileEpilogue epilogue;
  };

  void multiply(const Task& task) const {
    const Rect whole = rect_of(task);
    Ends ends{starting_sums(task), {}};
    if (split_.parts == 1) {
      ends.epilogue =
          epilogue_.prepare(task.context.arguments, whole, task.at<float>(epilogue_at_));
    }
    LeastMagnitude least_left;
    LeastMagnitude least_right;
    for (std::int64_t index = task.depth_blocks.begin; index < task.depth_blocks.end; ++index) {
      const DepthBlock block = blocking_.depth_block(index);
      const RightBlock right = right_->panels(task, block);
      const LeftRows left = left_->rows(task, block);
      least_left.include(left.least);
      least_right.include(right.least);
      const auto kernel =
          may_underflow(least_left, least_right) ? kernels_.multiply_widened : kernels_.multiply;
      Product product{.rows = whole.rows,
                      .steps = block.steps.size(),
                      .left = left,
                      .right = right,
                      .corrections = right.corrections,
                      .right_is_in_memory = waits_for_weights_};
      // Sums have a start if the padding holds a zero point, whose products that start takes out.
      if (!right.is_finite || ends.start) product.left.nonzero_segments = nullptr;
      for (std::int64_t column = 0; column < whole.columns; column += strip_columns_) {
        product.right.data = panel_at(right, column);
        if (const std::int64_t* starts = right.corrections.starts) {
          product.corrections.starts = starts + column / kernels_.lanes;
        }
        product.upcoming = right_stays_
                               ? left_->upcoming(task, product.left)
                               : upcoming(right, block, column + strip_columns_, whole.columns);
        multiply_strip(task, block, column, ends, product, kernel);
      }
    }
  }

  /// Completes a product that has its factors with where its sums come from and go, and runs it.
  void multiply_strip(const Task& task, const DepthBlock& block, std::int64_t column,
                      const Ends& ends, Product& product, void (*kernel)(const Product&)) const {
    Rect strip = rect_of(task);
    strip.column += column;
    strip.columns = std::min(strip_columns_, strip.columns - column);
    const bool split = split_.parts > 1;
    const std::int64_t held_at = blocking_.depth_blocks() > 1 ? column * strip.rows : 0;
    const Block sums = split ? split_.at(task.context, task.part, strip.row, strip.column)
                             : Block{task.at<float>(sums_at_) + held_at, strip_columns_};
    if (has_totals()) {
      std::int64_t* const totals = task.at<std::int64_t>(totals_at_) + held_at;
      return multiply_into_totals(task, block, strip, ends.epilogue.at(0, column), product, sums,
                                  totals);
    }
    product.initial = sums;
    if (block.index == task.depth_blocks.begin) {
      product.initial = {ends.start ? ends.start + column : nullptr, 0};
    }
    product.result = sums;
    if (split || block.index + 1 < task.depth_blocks.end) {
      product.columns = round_up(strip.columns, kernels_.lanes);
      product.epilogue = {.keeps_integers = true};
      return kernel(product);
    }
    product.columns = strip.columns;
    product.epilogue = ends.epilogue.at(0, column);
    product.result = epilogue_.target(task.context.arguments, strip, sums);
    product.epilogue.streams = task.streams && epilogue_.ends_in_registers() &&
                               product.result.has_whole_lines(strip.columns);
    kernel(product);
    epilogue_.finish(task.context.arguments, strip, sums);
  }

  /// The same for sums that may outgrow s32.
  void multiply_into_totals(const Task& task, const DepthBlock& block, const Rect& strip,
                            const TileEpilogue& epilogue, Product& product, Block sums,
                            std::int64_t* totals) const {
    const Arguments& arguments = task.context.arguments;
    if (block.index == 0) {
      const std::int64_t zero = left_->stored_zero(arguments);
      for (std::int64_t column = 0; column < strip.columns; ++column) {
        const std::int64_t in_task = strip.column - task.columns.begin + column;
        const std::int64_t start = zero == 0 ? 0 : -zero * right_->column_sums(task)[in_task];
        for (std::int64_t row = 0; row < strip.rows; ++row)
          totals[row * sums.pitch + column] = start;
      }
    }
    product.columns = round_up(strip.columns, kernels_.lanes);
    product.result = sums;
    product.epilogue = {.keeps_integers = true};
    kernels_.multiply(product);
    add_to_totals(sums, strip.rows, strip.columns, totals);
    if (block.index + 1 < task.depth_blocks.end) return;
    take_totals(totals, strip.rows, strip.columns, epilogue.keeps_integers ? s32 : f32, sums);
    epilogue_.complete(arguments, strip, sums, epilogue);
  }

  /// What takes the left factor's zero out of each column's sum, as s32 bits, or null for nothing.
  float* starting_sums(const Task& task) const {
    const std::int32_t zero = left_->stored_zero(task.context.arguments);
    if (zero == 0) return nullptr;
    const std::int32_t* sums = right_->column_sums(task);
    std::transform(sums, sums + task.columns.size(), task.at<std::uint32_t>(start_at_),
                   [zero](std::uint32_t sum) { return sum * -zero; });
    return task.at<float>(start_at_);
  }

  const std::byte* panel_at(const Panels& panels, std::int64_t column) const {
    return static_cast<const std::byte*>(panels.data) +
           column / kernels_.panel_columns * panels.stride;
  }

  /// What will be read after a strip: the one at this column or, after the task's last, the next
  /// depth block. After the last of those, this thread most likely has the columns that follow.
  std::span<const std::byte> upcoming(const RightBlock& right, const DepthBlock& block,
                                      std::int64_t column, std::int64_t columns) const {
    if (right.end == nullptr) {
      return column >= columns ? right.next_rows : std::span<const std::byte>();
    }
    // A single row of tiles waits for its own panels, and fetching others only holds those up.
    if (blocking_.shape().rows <= tile_rows) return {};
    const std::int64_t block_bytes = block.size() * right.step;
    const std::byte* next = panel_at(right, column);
    if (column >= columns) {
      next = block.index + 1 < blocking_.depth_blocks()
                 ? panel_at(right, 0) + block_bytes
                 : panel_at(right, round_up(columns, kernels_.panel_columns)) -
                       block.first_step * right.step;
    }
    const std::int64_t panels =
        right.stride == block_bytes ? strip_columns_ / kernels_.panel_columns : 1;
    const std::int64_t bytes = std::min({panels * block_bytes, right.end - next, most_upcoming_});
    if (bytes <= 0) return {};
    return {next, static_cast<std::size_t>(bytes)};
  }

  /// Adds up split sums, and takes them through the epilogue.
  void add_parts(const Context& context) const {
    const ProductShape& shape = blocking_.shape();
    const auto finish = [&](const Rect& rect, Block sums, int worker) {
      float* const scratch = scratch_.at(context, worker, epilogue_at_);
      epilogue_.complete(context.arguments, rect, sums,
                         epilogue_.prepare(context.arguments, rect, scratch));
    };
    split_.add_up_all(context, shape.rows, shape.columns, blocking_.most_columns(), kernels_,
                      finish);
  }

  const TileKernels& kernels_;
  std::unique_ptr<LeftFactor> left_;
  std::unique_ptr<RightFactor> right_;
  std::optional<IntegerSums> integer_sums_;
  Blocking blocking_;
  ProductEpilogue epilogue_;
  bool shows_blocks_;
  bool outgrows_caches_;
  bool waits_for_weights_;
  std::int64_t most_upcoming_;
  bool does_parts_;  ///< Every worker has scratch, and nothing comes before or after the tasks.
  std::int64_t line_rows_;
  /// The whole right factor stays in L2 from task to task, so the left is what to fetch ahead.
  bool right_stays_ = false;
  Scratch scratch_;
  SplitSums split_;
  std::int64_t strip_columns_ = 0;
  std::int64_t epilogue_at_ = 0;
  std::int64_t start_at_ = 0;
  std::int64_t sums_at_ = 0;
  std::int64_t totals_at_ = 0;
};

}  // namespace

Config contraction(ContractionParts parts, const Request& request) {
  return prepared<Contraction>(std::move(parts), request);
}

}  // namespace keirin::engines

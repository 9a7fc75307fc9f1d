// A scatter whose updates are rows of adjacent elements, such as the gradient of an embedding.
//
// Each thread owns a band of the result's memory. It copies that band of x, goes through all the
// indices, and applies the rows that start in the band in their order. So the threads share nothing
// that they write, and an update finds its destination in the cache of the core that copied it.
#include <cstring>

#include "engines/cpu/indexing/row_kernels.hpp"
#include "engines/cpu/indexing/updating.hpp"
#include "engines/cpu/simd/elements.hpp"
#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {
namespace {

/// The rows whose offsets are made at a time. With their moves they take a quarter of L1.
constexpr std::int64_t batch_rows = 256;

constexpr double cycles_per_row = 10;
constexpr double cycles_per_element = 0.25;

/// Whether x and the result are the same dense list of rows, so that no row leaves its band.
bool are_dense_rows(const Problem& problem, const Dims& column_axes) {
  const TensorSpec& result = problem[Role::result];
  const Layout dense = ordered(result.axis_order());
  const bool is_cropped =
      problem.as<Scatter>().indexing == Indexing::elements &&
      extent_of(result.dims, column_axes) != extent_of(problem[Role::updates].dims, column_axes);
  return problem[Role::x].has_layout(dense) && result.has_layout(dense) && !is_cropped;
}

class RowScatter {
 public:
  RowScatter(const Request& request, const Addressing& addressing, const GridAxes& axes,
             InstructionSet set)
      : bits_(bits_of(addressing.moved.type)),
        rows_(extent_of(addressing.moved.dims, axes.rows)),
        columns_(extent_of(addressing.moved.dims, axes.columns)),
        span_(static_cast<std::int64_t>(request.problem[Role::result].bytes()) * 8 / bits_),
        copies_bands_(are_dense_rows(request.problem, axes.columns)),
        indices_(request.problem, addressing, set),
        copy_x_(request),
        entries_(addressing.entries, axes.rows),
        destinations_(addressing.first_slice, axes.rows),
        updates_(addressing.moved, axes, set) {
    if (request.problem.as<Scatter>().mode == ScatterMode::replace) return;
    combine_ = row_kernel(combining_function(request.problem), addressing.moved.type, set);
  }

  void operator()(const Context& context) const {
    indices_.check(context);
    const auto* const x = context.arguments.get<const std::byte>(Role::x);
    auto* const result = context.arguments.get<std::byte>(Role::result);
    const bool copies = copies_bands_ && x != result;
    if (!copies) copy_x_(context);
    const double cycles =
        rows_ * cycles_per_row + (rows_ * columns_ + (copies ? span_ : 0)) * cycles_per_element;
    const std::int64_t bands =
        std::min<std::int64_t>(context.threads, task_count(cycles, context.threads));
    context.parallel_for(bands, [&](std::int64_t task, int /*worker*/) {
      const Range band = part_of(span_, bands, task, columns_);
      const std::int64_t first = band.begin * bits_ / 8;
      if (copies) std::memcpy(result + first, x + first, band.size() * bits_ / 8);
      update_band(context.arguments, band);
    });
  }

 private:
  void update_band(const Arguments& arguments, Range band) const {
    const void* const indices = arguments.get(Role::indices);
    const Walk& sources = updates_.rows();
    alignas(cache_line) std::int64_t offsets[batch_rows];
    RowMove moves[batch_rows];
    for (std::int64_t row = 0, size = 0; row < rows_; row += size) {
      size = std::min({batch_rows, entries_.run(row), destinations_.run(row), sources.run(row)});
      indices_.offsets(indices, entries_.offset(row), entries_.stride(), destinations_.stride(),
                       std::span(offsets, size));
      const std::int64_t first = destinations_.offset(row);
      const std::int64_t source = sources.offset(row);
      std::size_t count = 0;
      // Without a branch, which would be mispredicted for every other row.
      for (std::int64_t each = 0; each < size; ++each) {
        const std::int64_t to = first + offsets[each];
        moves[count] = {to, source + each * sources.stride()};
        count +=
            static_cast<std::uint64_t>(to - band.begin) < static_cast<std::uint64_t>(band.size());
      }
      apply(arguments, {moves, count});
    }
  }

  void apply(const Arguments& arguments, std::span<const RowMove> moves) const {
    const void* const updates = arguments.get(Role::updates);
    void* const result = arguments.get(Role::result);
    if (combine_ != nullptr) return combine_(result, updates, moves, columns_);
    for (const auto& [to, from] : moves) {
      copy_elements(bits_, columns_, {updates, from, updates_.columns().stride()}, {result, to});
    }
  }

  int bits_;
  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t span_;  ///< From the result's first element to its last, gaps included.
  bool copies_bands_;
  Indices indices_;
  Copy copy_x_;
  Walk entries_;
  Walk destinations_;
  Grid updates_;
  RowKernel combine_ = nullptr;  ///< Null if the updates replace.
};

bool is_direct(const Request& request) {
  const Problem& problem = request.problem;
  const ScatterMode mode = problem.as<Scatter>().mode;
  if (mode == ScatterMode::replace) return true;
  const Walk columns(problem[Role::updates], axes_of_rows(Addressing(problem)).columns);
  return mode != ScatterMode::mean && problem[Role::x].type == problem.anchor_type() &&
         columns.stride() == 1;
}

Kernel build(const Request& request, const Config& /*config*/) {
  const Addressing addressing(request.problem);
  return {RowScatter(request, addressing, axes_of_rows(addressing),
                     instruction_set_of(request.device))};
}

}  // namespace

Engine cpu_scatter_rows() {
  std::vector<Need> needs = plain_result(/*may_keep_type=*/false);
  needs.push_back(long_rows());
  needs.push_back({"adjacent updates, no narrow float and no mean, unless it replaces", is_direct});
  return {.name = "cpu.scatter.rows",
          .ops = {OpKind::scatter},
          .in_place = {Role::x},
          .needs = std::move(needs),
          .priority = {{.priority = 70}},
          .build = build};
}

}  // namespace keirin::engines

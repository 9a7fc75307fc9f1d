// A scatter of rows whose totals cannot be kept in the result: means, and arithmetic on narrow
// floats, such as the gradient of an embedding in bf16.
//
// The rows that meet are first linked into chains, in their order, through a hash table of their
// destinations. No two chains touch the same element, so any thread may take any chain. It loads
// x's row, folds the chain's updates into it in vectors, and stores it once, so a narrow float is
// rounded only at the end. In place, the time depends on the updates alone and not on the size of
// x.
#include <bit>

#include "engines/cpu/indexing/updating.hpp"
#include "engines/cpu/simd/elements.hpp"
#include "engines/cpu/simd/loops.hpp"
#include "engines/cpu/simd/typed_pass.hpp"

namespace keirin::engines {
namespace {

/// In the widest lanes, a total and an update of this many columns fill half of L1.
constexpr std::int64_t most_columns = 1024;

constexpr double cycles_per_row = 60;
constexpr double cycles_per_element = 0.5;

constexpr std::int64_t none = -1;

/// One for each row of the updates.
struct Link {
  std::int64_t destination;  ///< Its offset in the result if the row starts a chain, else `none`.
  std::int64_t next;         ///< The next row that has the same destination, or `none`.
};

/// A table that is at most a quarter full seldom needs a second probe.
std::int64_t buckets_for(std::int64_t rows) { return std::bit_ceil<std::uint64_t>(4 * rows + 2); }

class ChainedScatter {
 public:
  ChainedScatter(const Request& request, const Addressing& addressing, const GridAxes& axes,
                 InstructionSet set)
      : mode_(request.problem.as<Scatter>().mode),
        lanes_(lanes_for(addressing.moved.type)),
        total_type_(request.problem.anchor_type()),
        result_bytes_(bits_of(addressing.first_slice.type) / 8),
        rows_(extent_of(addressing.moved.dims, axes.rows)),
        columns_(extent_of(addressing.moved.dims, axes.columns)),
        indices_(request.problem, addressing, set),
        copy_x_(request),
        entries_(addressing.entries, axes.rows),
        updates_(as_lanes(addressing.moved, lanes_), axes, set),
        result_(as_lanes(addressing.first_slice, lanes_), axes, set),
        combine_(step_kernel({combining_function(request.problem)}, lanes_, set)),
        divide_(step_kernel({is_integer(total_type_) ? Function::floor_div : Function::div}, lanes_,
                            set)) {}

  void operator()(const Context& context) const {
    indices_.check(context);
    const std::span<const Link> links = link_rows(context);
    copy_x_(context);
    const std::int64_t tiles_in_row = ceil_div(columns_, most_columns);
    const std::int64_t tiles = rows_ * tiles_in_row;
    const double cycles = rows_ * (cycles_per_row + columns_ * cycles_per_element);
    const void* const updates = context.arguments.get(Role::updates);
    auto* const result = context.arguments.get<std::byte>(Role::result);
    for_each_part(context, tiles, 1, cycles, [&](Range part, int /*worker*/) {
      for_each_run(part, rows_, [&](std::int64_t tile, Range rows) {
        const Range columns = part_of(columns_, tiles_in_row, tile, max_lanes);
        for (std::int64_t row = rows.begin; row < rows.end; ++row) {
          if (links[row].destination == none) continue;
          apply_chain(links, updates, {row, 1, columns.begin, columns.size()},
                      result + links[row].destination * result_bytes_);
        }
      });
    });
  }

 private:
  /// From the last row to the first, each goes in front of the chain that its bucket holds.
  std::span<const Link> link_rows(const Context& context) const {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;  // Spreads evenly spaced offsets.
    const void* const indices = context.arguments.get(Role::indices);
    const std::span links(reinterpret_cast<Link*>(context.workspace), rows_);
    const std::span buckets(reinterpret_cast<std::int64_t*>(links.data() + rows_),
                            buckets_for(rows_));
    const int shift = 64 - std::countr_zero(buckets.size());
    std::ranges::fill(buckets, none);
    for (std::int64_t row = rows_ - 1; row >= 0; --row) {
      const std::int64_t destination =
          result_.rows().offset(row) + indices_.offset(indices, entries_.offset(row));
      std::size_t bucket = destination * golden_ratio >> shift;
      while (buckets[bucket] != none && links[buckets[bucket]].destination != destination) {
        bucket = (bucket + 1) & (buckets.size() - 1);
      }
      const std::int64_t next = std::exchange(buckets[bucket], row);
      if (next != none) links[next].destination = none;
      links[row] = {destination, next};
    }
    return links;
  }

  /// `update` is in the chain's first row. `destination` is that row's start in the result.
  void apply_chain(std::span<const Link> links, const void* updates, Rect update,
                   void* destination) const {
    alignas(cache_line) float held[2 * most_columns];
    alignas(cache_line) float loaded[2 * most_columns];
    const Rect rect = {0, 1, update.column, update.columns};
    const bool is_direct = result_.is_block(rect);
    const Block total = is_direct ? result_.block_at(destination, rect) : Block{held};
    const int width = width_of(lanes_);
    const auto apply = [&](PassKernel kernel, const Spread& other) {
      kernel({{Spread{total.data, 0, width}, other}, total, 1, rect.columns, 0, 0});
    };
    if (!is_direct) result_.load(destination, rect, total);
    std::int64_t terms = 1;
    for (; update.row != none; update.row = links[update.row].next, ++terms) {
      apply(combine_, {updates_.view(updates, update, loaded).data, 0, width});
    }
    if (mode_ == ScatterMode::mean) {
      write_element(total_type_, loaded, 0, terms);
      copy_elements(32 * width, max_lanes / width, {loaded, 0, 0}, {loaded});
      apply(divide_, {loaded, 0, 0});
    }
    if (!is_direct) result_.store(destination, rect, total);
  }

  ScatterMode mode_;
  Lanes lanes_;
  Type total_type_;
  int result_bytes_;
  std::int64_t rows_;
  std::int64_t columns_;
  Indices indices_;
  Copy copy_x_;
  Walk entries_;
  Grid updates_;
  Grid result_;
  PassKernel combine_;
  PassKernel divide_;
};

Result<std::vector<Config>> configs(const Request& request) {
  const Addressing addressing(request.problem);
  const std::int64_t rows = extent_of(addressing.moved.dims, axes_of_rows(addressing).rows);
  return std::vector<Config>{
      {.workspace = rows * sizeof(Link) + buckets_for(rows) * sizeof(std::int64_t)}};
}

Kernel build(const Request& request, const Config& /*config*/) {
  const Addressing addressing(request.problem);
  return {ChainedScatter(request, addressing, axes_of_rows(addressing),
                         instruction_set_of(request.device))};
}

}  // namespace

Engine cpu_scatter_chains() {
  std::vector<Need> needs = plain_result(/*may_keep_type=*/true);
  needs.push_back(long_rows());
  needs.push_back({"arithmetic in 32 or 64 bits", [](const Request& request) {
                     return request.problem.as<Scatter>().mode != ScatterMode::replace &&
                            bits_of(request.problem.anchor_type()) >= 32;
                   }});
  return {.name = "cpu.scatter.chains",
          .ops = {OpKind::scatter},
          .in_place = {Role::x},
          .needs = std::move(needs),
          .priority = {{.priority = 60}},
          .configs = configs,
          .build = build};
}

}  // namespace keirin::engines

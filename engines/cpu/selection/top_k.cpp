// Top-k, sorting, argmax and argmin. A line is the elements along the axis, and there are two
// methods:
//
// - `insertion` gives each line a lane, and inserts one position after another into its k leaders.
//   That suits a small k, if the lines are short or lie side by side in memory.
// - `filter` runs along a line, and copies to a shortlist the keys that beat the k-th best so far.
//   When the list has doubled, it is pruned to k, and at the end it is sorted. A few long lines are
//   cut into parts, whose shortlists are then pruned as one.
//
// Positions break all ties, so the result is the same however the work is shared.
#include "engines/cpu/selection/line_tasks.hpp"
#include "engines/cpu/selection/sorting.hpp"
#include "engines/cpu/selection/winners.hpp"
#include "engines/cpu/simd/at_most.hpp"
#include "engines/cpu/simd/axes.hpp"
#include "engines/cpu/simd/loops.hpp"

namespace keirin::engines {
namespace {

constexpr double cycles_per_element = 0.5;
constexpr double cycles_per_winner = 10;
/// The leaders of a block of lines then stay in L1.
constexpr std::int64_t most_leaders = 16;

/// What both operations ask for.
struct Selection {
  explicit Selection(const Problem& problem) : x(problem[Role::x]) {
    if (const auto* top = std::get_if<TopK>(&problem.operation)) {
      axis = top->axis;
      k = top->k;
      order = {.largest = top->largest, .nan_wins = top->largest};
    } else {
      const auto& extreme = problem.as<ArgExtreme>();
      axis = extreme.axis;
      order = {.largest = extreme.largest, .nan_wins = true};
      last = extreme.last;
    }
    line_axes = other_axes(x, {axis});
    lines = extent_of(x.dims, line_axes);
    length = x.dims[axis];
  }

  bool lines_are_adjacent() const { return lines > 1 && Walk(x, line_axes).stride() == 1; }
  double cycles() const { return lines * (cycles_per_element * length + cycles_per_winner * k); }

  TensorSpec x;
  int axis;
  std::int64_t k = 1;
  Order order;
  bool last = false;  ///< Only with a k of 1.
  Dims line_axes;
  std::int64_t lines;
  std::int64_t length;
};

template <class Key>
class Insertion : Selection {
 public:
  Insertion(const Request& request, InstructionSet set)
      : Selection(request.problem),
        source_(x, {{axis}, line_axes}, order, set),
        insert_(key_kernels<Key>(set).insert),
        winners_(request.problem, line_axes, axis, set) {}

  void operator()(const Context& context) const {
    for_each_part(context, lines, max_lanes, cycles(), [&](Range part, int /*worker*/) {
      for_each_piece(part, width, max_lanes,
                     [&](Range piece) { select(context.arguments, piece); });
    });
  }

 private:
  static constexpr std::int64_t width = Winners::most_lines;

  void select(const Arguments& arguments, Range piece) const {
    alignas(cache_line) Key keys[most_leaders * width];
    alignas(cache_line) Key positions[most_leaders * width];
    const Leaders<Key> leaders = {{keys, width}, {positions, width}, k, last};
    const std::int64_t height = block_keys<Key> / round_up(piece.size(), max_lanes);
    source_.for_each_block(
        arguments.get(Role::x), {0, length, piece.begin, piece.size()}, height, width,
        [&](KeyBlock<Key> block, const Rect& rect) { insert_(block, rect, leaders); });
    winners_.write(arguments, piece, positions, 1, width);
  }

  KeySource<Key> source_;
  decltype(KeyKernels<Key>::insert) insert_;
  Winners winners_;
};

/// How the filter shares out the lines and the workspace.
struct FilterPlan : Selection {
  /// A shorter part is not worth a hand-over to another thread.
  static constexpr std::int64_t shortest_part = 16384;
  /// The shortlists of a batch have about this many entries at most, and so stay in L2.
  static constexpr std::int64_t batch_entries = 65536;

  explicit FilterPlan(const Request& request)
      : Selection(request.problem),
        parts(std::clamp<std::int64_t>(length / std::max(shortest_part, 8 * k), 1,
                                       lines > 0 ? ceil_div(request.threads, lines) : 1)),
        tasks(lines * parts, cycles(), request.threads) {
    const std::int64_t key_bytes = has_wide_keys(x.type) ? 8 : 4;
    const std::int64_t block = key_block_bytes / key_bytes;
    // Lines that lie side by side are loaded together, since they share their cache lines.
    const std::int64_t wanted =
        lines_are_adjacent() ? max_lanes : block / round_up(length + (length == 0), max_lanes);
    if (parts == 1) {
      batch =
          std::max(batch, std::min({wanted, lines, Winners::most_lines, batch_entries / limit}));
    }
    width = block / batch / max_lanes * max_lanes;
    room = room_for(std::min(length, limit + width));
    scratch.reserve(2 * (batch + 1) * room * key_bytes);  // The last list is the sort's spare.
    merged_room = parts > 1 ? room_for(parts * k) : 0;
    workspace = scratch.workspace(tasks.owners()) + 2 * lines * merged_room * key_bytes;
  }

  std::int64_t limit = 2 * (k + max_lanes);  ///< A shortlist of this size is pruned.
  std::int64_t parts;                        ///< Of each line.
  LineTasks tasks;
  std::int64_t batch = 1;    ///< The lines of a block.
  std::int64_t width;        ///< The positions of a block.
  std::int64_t room;         ///< Of a shortlist.
  std::int64_t merged_room;  ///< Of the list that takes the winners of all parts of a line.
  Scratch scratch;
  std::size_t workspace;
};

template <class Key>
class Filtering : FilterPlan {
 public:
  Filtering(const Request& request, InstructionSet set)
      : FilterPlan(request),
        source_(x, {line_axes, {axis}}, order, set),
        kernels_(key_kernels<Key>(set)),
        sort_(set),
        winners_(request.problem, line_axes, axis, set) {}

  void operator()(const Context& context) const {
    if (parts > 1) return select_in_parts(context);
    tasks.run(context, [&](Range part, int owner) {
      for_each_piece(part, batch, 1, [&](Range piece) {
        Shortlist<Key> lists[Winners::most_lines];
        for (int line = 0; line < piece.size(); ++line) lists[line] = list_of(context, owner, line);
        filter(context, {piece.begin, piece.size(), 0, length}, lists);
        for (int line = 0; line < piece.size(); ++line) {
          sort_(lists[line], list_of(context, owner, batch));
        }
        winners_.write(context.arguments, piece, lists[0].positions, 2 * room, 1);
      });
    });
  }

 private:
  Shortlist<Key> list_of(const Context& context, int owner, std::int64_t index) const {
    Key* const keys = scratch.at<Key>(context, owner, 0) + 2 * index * room;
    return {keys, keys + room};
  }

  void select_in_parts(const Context& context) const {
    const auto merged_list = [&](std::int64_t line) {
      Key* const keys = scratch.at<Key>(context, tasks.owners(), 0) + 2 * line * merged_room;
      return Shortlist<Key>{keys, keys + merged_room, parts * k};
    };
    tasks.run(context, [&](Range share, int owner) {
      for (std::int64_t index = share.begin; index < share.end; ++index) {
        const Range part = part_of(length, parts, index % parts, max_lanes);
        Shortlist<Key> list = list_of(context, owner, 0);
        filter(context, {index / parts, 1, part.begin, part.size()}, &list);
        const Shortlist<Key> merged = merged_list(index / parts);
        std::copy_n(list.keys, k, merged.keys + index % parts * k);
        std::copy_n(list.positions, k, merged.positions + index % parts * k);
      }
    });
    // Only fewer lines than threads are cut into parts, so there is an owner for each.
    context.parallel_for(lines, [&](std::int64_t line, int /*worker*/) {
      Shortlist<Key> merged = merged_list(line);
      prune(merged);
      sort_(merged, list_of(context, static_cast<int>(line), 0));
      winners_.write(context.arguments, {line, line + 1}, merged.positions, 0, 1);
    });
  }

  /// Leaves the k best of each row of the rectangle in its list.
  void filter(const Context& context, const Rect& whole, Shortlist<Key>* lists) const {
    const auto take = [&](KeyBlock<Key> keys, const Rect& rect) {
      for (std::int64_t row = 0; row < rect.rows; ++row) {
        Shortlist<Key>& list = lists[row];
        if (k == 1) {
          const std::int64_t best = kernels_.find_best(keys.row(row), rect.columns, last);
          list.keys[list.size] = keys.row(row)[best];
          list.positions[list.size++] = static_cast<Key>(rect.column + best);
        } else {
          kernels_.append(keys.row(row), {rect.column, rect.column + rect.columns}, list);
        }
        if (list.size >= limit) prune(list);
      }
    };
    source_.for_each_block(context.arguments.get(Role::x), whole, whole.rows, width, take);
    for (std::int64_t row = 0; row < whole.rows; ++row) prune(lists[row]);
  }

  void prune(Shortlist<Key>& list) const {
    if (list.size == k) return;
    if (k > 1) return kernels_.prune(list, k);
    const std::int64_t best = kernels_.find_best(list.keys, list.size, last);
    list.keys[0] = list.keys[best];
    list.positions[0] = list.positions[best];
    list.size = 1;
  }

  KeySource<Key> source_;
  const KeyKernels<Key>& kernels_;
  Sorter<Key> sort_;
  Winners winners_;
};

Result<std::vector<Config>> top_k_configs(const Request& request) {
  // The filter has a cost for each line that only longer ones repay.
  constexpr std::int64_t longest_transposed = 128;
  const FilterPlan plan(request);
  std::vector<Config> configs = {{.knobs = {{"method", "filter"}}, .workspace = plan.workspace}};
  if (plan.k > most_leaders) return configs;
  const bool inserts = plan.lines >= max_lanes / 2 &&
                       (plan.lines_are_adjacent() || plan.length <= longest_transposed);
  configs.insert(inserts ? configs.begin() : configs.end(), {.knobs = {{"method", "insertion"}}});
  return configs;
}

Kernel build_top_k(const Request& request, const Config& config) {
  const Type type = request.problem[Role::x].type;
  return config.knobs[0].value == "filter" ? keyed_kernel<Filtering>(request, type)
                                           : keyed_kernel<Insertion>(request, type);
}

}  // namespace

Engine cpu_top_k() {
  const auto length = [](const Problem& problem) { return Selection(problem).length; };
  return {.name = "cpu.top_k",
          .ops = {OpKind::top_k, OpKind::arg_extreme},
          .in_place = {Role::extra},
          .typed_steps = true,
          .needs = {at_most(longest_line, "elements along the axis", length)},
          .priority = {{.priority = 50}},
          .configs = top_k_configs,
          .build = build_top_k};
}

}  // namespace keirin::engines

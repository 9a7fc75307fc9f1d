// The coordinates of the elements that are not 0. Each task first counts those in its part of x,
// which tells the later tasks where their rows begin. Then it finds them again, and writes them.
#include <numeric>

#include "engines/cpu/selection/found.hpp"
#include "engines/cpu/selection/keys.hpp"

namespace keirin::engines {
namespace {

constexpr double cycles_per_element = 0.5;

GridAxes as_one_row(const TensorSpec& spec) {
  GridAxes axes;
  for (int axis = 0; axis < spec.rank(); ++axis) axes.columns.push_back(axis);
  return axes;
}

std::int64_t tasks_for(const Request& request) {
  const Problem& problem = request.problem;
  const double elements = problem[Role::x].elements() + problem[Role::result].elements();
  return task_count(cycles_per_element * elements, request.threads);
}

/// The coordinates of a row-major position that only grows. It divides only at the end of a row.
class Cursor {
 public:
  explicit Cursor(const Dims& dims) : dims_(dims), index_(Dims::filled(dims.size(), 0)) {}

  const Dims& move_to(std::int64_t position) {
    int axis = dims_.size() - 1;
    index_[axis] += position - std::exchange(position_, position);
    for (; index_[axis] >= dims_[axis]; --axis) {
      index_[axis - 1] += index_[axis] / dims_[axis];
      index_[axis] %= dims_[axis];
    }
    return index_;
  }

 private:
  Dims dims_;
  Dims index_;
  std::int64_t position_ = 0;
};

/// Read as a signed integer, an unsigned 0 has the key 0.
TensorSpec as_signed(TensorSpec spec) {
  if (spec.type == u32 || spec.type == u64) spec.type = spec.type == u32 ? s32 : s64;
  return spec;
}

template <class Key>
class NonzeroSearch {
 public:
  NonzeroSearch(const Request& request, InstructionSet set)
      : dims_(request.problem[Role::x].dims),
        capacity_(request.problem.as<Nonzero>().capacity),
        tasks_(tasks_for(request)),
        source_(as_signed(request.problem[Role::x]), as_one_row(request.problem[Role::x]), {}, set),
        find_(key_kernels<Key>(set).find_nonzero) {}

  void operator()(const Context& context) const {
    auto* const starts = reinterpret_cast<std::int64_t*>(context.workspace);
    context.parallel_for(tasks_, [&](std::int64_t task, int /*worker*/) {
      std::int64_t count = 0;
      search(context, task,
             [&](std::int64_t, std::span<const Key> found) { count += found.size(); });
      starts[task + 1] = count;
    });
    starts[0] = 0;
    std::partial_sum(starts, starts + tasks_ + 1, starts);
    write_count(context.arguments, starts[tasks_]);
    if (dims_.empty() || capacity_ == 0) return;

    const int rank = dims_.size();
    auto* const rows = context.arguments.get<std::int64_t>(Role::result);
    const std::int64_t used = std::min(starts[tasks_], capacity_);
    context.parallel_for(tasks_, [&](std::int64_t task, int /*worker*/) {
      const Range unused = part_of(capacity_ - used, tasks_, task);
      std::fill_n(rows + (used + unused.begin) * rank, unused.size() * rank, -1);
      const Range own = overlap({0, used}, {starts[task], starts[task + 1]});
      if (own.size() > 0) write_rows(context, task, rows + own.begin * rank, own.size());
    });
  }

 private:
  /// Calls `visit(first position, indices from there)` for each block of the task's part.
  void search(const Context& context, std::int64_t task, const auto& visit) const {
    alignas(cache_line) Key indices[block_keys<Key>];
    const Range part = part_of(dims_.product(), tasks_, task, max_lanes);
    source_.for_each_block(context.arguments.get(Role::x), 0, part, [&](Key* keys, Range block) {
      visit(block.begin, std::span<const Key>(indices, find_(keys, block.size(), indices)));
    });
  }

  void write_rows(const Context& context, std::int64_t task, std::int64_t* to,
                  std::int64_t left) const {
    Cursor cursor(dims_);
    search(context, task, [&](std::int64_t first, std::span<const Key> found) {
      found = found.first(std::min<std::size_t>(found.size(), left));
      left -= std::ssize(found);
      for (const Key index : found) {
        for (const std::int64_t coordinate : cursor.move_to(first + index)) *to++ = coordinate;
      }
    });
  }

  Dims dims_;
  std::int64_t capacity_;
  std::int64_t tasks_;
  KeySource<Key> source_;
  decltype(KeyKernels<Key>::find_nonzero) find_;
};

Result<std::vector<Config>> nonzero_configs(const Request& request) {
  return std::vector<Config>{{.workspace = (tasks_for(request) + 1) * sizeof(std::int64_t)}};
}

Kernel build_nonzero(const Request& request, const Config& /*config*/) {
  return keyed_kernel<NonzeroSearch>(request, request.problem[Role::x].type);
}

}  // namespace

Engine cpu_nonzero() {
  return {.name = "cpu.nonzero",
          .ops = {OpKind::nonzero},
          .needs = plain_rows(),
          .priority = {{.priority = 50}},
          .configs = nonzero_configs,
          .build = build_nonzero};
}

}  // namespace keirin::engines

// Updating a slice: a copy of x, unless the result is x's buffer, and then a copy of the updates
// for each start.
#include <fmt/format.h>

#include "engines/cpu/indexing/updating.hpp"
#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {
namespace {

constexpr double cycles_per_element = 0.25;

/// The part of the updates, or of the result, that one start is for.
TensorSpec slice_of(const Problem& problem, Role role) {
  TensorSpec spec = {problem[role].type, problem[Role::updates].dims, problem[role].strides};
  if (problem[Role::start].elements() > 1) spec.dims[0] = 1;
  return spec;
}

class SliceUpdate {
 public:
  explicit SliceUpdate(const Request& request)
      : axis_(request.problem.as<UpdateSlice>().axis),
        starts_(request.problem[Role::start]),
        updates_(request.problem[Role::updates]),
        result_(request.problem[Role::result]),
        copy_x_(request),
        copy_slice_(request, slice_of(request.problem, Role::updates),
                    slice_of(request.problem, Role::result)) {}

  void operator()(const Context& context) const {
    check_starts(context.arguments);
    copy_x_(context);
    if (updates_.elements() == 0) return;
    // The threads share out the slices if there are enough, and else the elements of each.
    const std::int64_t slices = starts_.dims[0];
    const std::int64_t wanted =
        task_count(cycles_per_element * updates_.elements(), context.threads);
    const std::int64_t tasks = slices >= wanted ? wanted : 1;
    context.parallel_for(tasks, [&](std::int64_t task, int /*worker*/) {
      Context own = context;
      if (tasks > 1) own.threads = 1;
      const Range part = part_of(slices, tasks, task);
      for (std::int64_t slice = part.begin; slice < part.end; ++slice) write_slice(own, slice);
    });
  }

 private:
  std::int64_t start_of(const Arguments& arguments, std::int64_t slice) const {
    return read_index(starts_.type, arguments.get(Role::start), slice * starts_.strides[0]);
  }

  void check_starts(const Arguments& arguments) const {
    for (std::int64_t slice = 0; slice < starts_.dims[0]; ++slice) {
      const std::int64_t start = start_of(arguments, slice);
      if (start >= 0 && start <= result_.dims[axis_] - updates_.dims[axis_]) continue;
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("update_slice: start {} at position {} puts a slice of {} outside an "
                              "axis of {}",
                              start, slice, updates_.dims[axis_], result_.dims[axis_]));
    }
  }

  void write_slice(const Context& context, std::int64_t slice) const {
    const Arguments& arguments = context.arguments;
    const std::int64_t bytes = bits_of(result_.type) / 8;
    const std::int64_t offset =
        slice * result_.strides[0] + start_of(arguments, slice) * result_.strides[axis_];
    copy_slice_(context,
                arguments.get<std::byte>(Role::updates) + slice * updates_.strides[0] * bytes,
                arguments.get<std::byte>(Role::result) + offset * bytes);
  }

  int axis_;
  TensorSpec starts_;
  TensorSpec updates_;
  TensorSpec result_;
  Copy copy_x_;
  Copy copy_slice_;
};

}  // namespace

Engine cpu_update_slice() {
  return {.name = "cpu.update_slice",
          .ops = {OpKind::update_slice},
          .in_place = {Role::x},
          .needs = plain_result(/*may_keep_type=*/true),
          .priority = {{.priority = 50}},
          .build = [](const Request& request, const Config& /*config*/) {
            return Kernel{SliceUpdate(request)};
          }};
}

}  // namespace keirin::engines

#include "engines/cpu/indexing/indices.hpp"

#include <fmt/format.h>

#include <atomic>

#include "engines/cpu/simd/loops.hpp"

namespace keirin::engines {
namespace {

constexpr double cycles_per_checked_index = 0.5;

const TensorSpec& indexed_tensor(const Problem& problem) {
  return problem[problem.kind() == OpKind::scatter ? Role::result : Role::x];
}

/// The axes along which the entries differ, from outermost to innermost in memory.
Dims varying_axes(const TensorSpec& entries) {
  Dims axes;
  for (const std::int64_t axis : entries.axis_order()) {
    if (entries.strides[axis] != 0 || entries.dims[axis] == 0) axes.push_back(axis);
  }
  return axes;
}

}  // namespace

Addressing::Addressing(const Problem& problem)
    : moved(problem[problem.kind() == OpKind::scatter ? Role::updates : Role::result]) {
  if (const auto* scatter = std::get_if<Scatter>(&problem.operation)) {
    indexing = scatter->indexing;
    axis = scatter->axis;
  } else if (problem.kind() == OpKind::gather) {
    axis = problem.as<Gather>().axis;
  } else if (problem.kind() == OpKind::gather_elements) {
    indexing = Indexing::elements;
    axis = problem.as<GatherElements>().axis;
  } else {
    indexing = Indexing::coordinates;
    axis = problem.as<GatherCoordinates>().batch_axes;
  }
  const TensorSpec& indexed = indexed_tensor(problem);
  const TensorSpec& indices = problem[Role::indices];
  const Dims zeros = Dims::filled(moved.rank(), 0);
  first_slice = {indexed.type, moved.dims, zeros};
  entries = {indices.type, moved.dims, zeros};
  for (int each = 0; each < moved.rank(); ++each) {
    const int in_indexed = each < axis ? each : each + indexed.rank() - moved.rank();
    if (each != axis) first_slice.strides[each] = indexed.strides[in_indexed];
    if (indexing == Indexing::elements || (indexing == Indexing::coordinates && each <= axis)) {
      entries.strides[each] = indices.strides[each];
    }
  }
  if (indexing == Indexing::slices) entries.strides[axis] = indices.strides[0];
}

bool Addressing::can_merge(const Dims& axes) const {
  return Walk(moved, axes).linear() && Walk(first_slice, axes).linear() &&
         Walk(entries, axes).linear();
}

Indices::Indices(const Problem& problem, const Addressing& addressing, InstructionSet set)
    : kind_(problem.kind()),
      spec_(problem[Role::indices]),
      coordinate_step_(spec_.strides.back()),
      distinct_entries_(extent_of(addressing.entries.dims, varying_axes(addressing.entries))),
      distinct_(addressing.entries, varying_axes(addressing.entries)),
      kernels_(index_kernels(spec_.type, set)) {
  const TensorSpec& indexed = indexed_tensor(problem);
  const int last = addressing.axis + indexed.rank() - addressing.moved.rank();
  for (int axis = addressing.axis; axis <= last; ++axis) {
    axes_.push_back({indexed.dims[axis], indexed.strides[axis]});
  }
}

bool Indices::check(const Context& context) const {
  const bool may_be_offsets = spec_.type == s64 && axes_.size() == 1 && axes_[0].stride == 1;
  if (may_be_offsets && are_valid(context, /*may_be_negative=*/false)) return true;
  if (!are_valid(context, /*may_be_negative=*/true))
    name_invalid(context.arguments.get(Role::indices));
  return false;
}

bool Indices::are_valid(const Context& context, bool may_be_negative) const {
  const void* const indices = context.arguments.get(Role::indices);
  const double cycles = cycles_per_checked_index * distinct_entries_ * std::ssize(axes_);
  std::atomic<bool> all_valid = true;  // The body of a loop must not throw.
  for_each_part(context, distinct_entries_, 1, cycles, [&](Range part, int /*worker*/) {
    if (!are_valid(indices, part.begin, part.end, may_be_negative)) all_valid = false;
  });
  return all_valid;
}

bool Indices::are_valid(const void* indices, std::int64_t begin, std::int64_t end,
                        bool may_be_negative) const {
  const std::int64_t step = distinct_.stride();
  for (std::int64_t count = 0; begin < end; begin += count) {
    count = std::min(end - begin, distinct_.run(begin));
    std::int64_t first = distinct_.offset(begin);
    for (const auto& [length, stride] : axes_) {
      const std::int64_t lowest = may_be_negative ? -length : 0;
      std::int64_t done =
          step == 1 ? kernels_.count_valid(indices, first, count, lowest, length) : 0;
      for (; done < count; ++done) {
        const std::int64_t index = read_index(spec_.type, indices, first + done * step);
        if (index < lowest || index >= length) return false;
      }
      first += coordinate_step_;
    }
  }
  return true;
}

void Indices::name_invalid(const void* indices) const {
  const std::int64_t count = spec_.elements();
  for (std::int64_t position = 0; position < count; ++position) {
    const std::int64_t index = read_index(spec_.type, indices, spec_.offset_of(position));
    const std::int64_t length = axes_[position % axes_.size()].length;
    if (index >= -length && index < length) continue;
    throw Error(ErrorCode::invalid_argument,
                fmt::format("{}: index {} at position {} is outside an axis of {}", name_of(kind_),
                            index, position, length));
  }
}

std::int64_t Indices::reach() const {
  std::int64_t last = 0;
  for (const auto& [length, stride] : axes_) last += (length - 1) * stride;
  return last + 1;
}

void Indices::offsets(const void* indices, std::int64_t first, std::int64_t entry_step,
                      std::int64_t step, std::span<std::int64_t> offsets) const {
  const bool is_vector = entry_step == 1 && axes_.size() == 1;
  std::int64_t done = is_vector ? kernels_.to_offsets(indices, first, axes_[0], step, offsets) : 0;
  for (; done < std::ssize(offsets); ++done) {
    offsets[done] = offset(indices, first + done * entry_step) + done * step;
  }
}

}  // namespace keirin::engines

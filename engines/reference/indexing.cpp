// The operations that find or place elements by positions that are known only when they run.
#include <fmt/format.h>

#include "engines/reference/definitions.hpp"
#include "engines/reference/formula.hpp"

namespace keirin::engines::definitions {
namespace {

/// Takes the index of an element of a gather's result, or of a scatter's updates, to its index in
/// x.
class PlaceInX {
 public:
  /// Checks all the indices.
  PlaceInX(const Inputs& inputs, Indexing indexing, int axis)
      : indexing_(indexing), axis_(axis), dims_(inputs(Role::indices).dims()) {
    const Stored indices = inputs(Role::indices);
    whole_of(dims_).for_each([&](const Dims& at) {
      const int picked = axis + (indexing == Indexing::coordinates ? at.back() : 0);
      const std::int64_t length = inputs.problem[Role::x].dims[picked];
      const std::int64_t index = indices.number(at).bits();
      if (index < -length || index >= length) {
        throw Error(ErrorCode::invalid_argument,
                    fmt::format("{}: index {} at position {} is outside an axis of {}",
                                name_of(inputs.problem.kind()), index, indices_.size(), length));
      }
      indices_.push_back(index < 0 ? index + length : index);
    });
  }

  Dims operator()(const Dims& index) const {
    if (indexing_ == Indexing::slices) return with(index, axis_, indices_[index[axis_]]);
    if (indexing_ == Indexing::elements) {
      return with(index, axis_, indices_[position_of(index, dims_)]);
    }
    Dims place(std::span(index.begin(), axis_));
    Dims row(std::span(index.begin(), axis_ + 1));
    row.push_back(0);
    for (std::int64_t coordinate = 0; coordinate < dims_.back(); ++coordinate) {
      place.push_back(indices_[position_of(row, dims_) + coordinate]);
    }
    for (const std::int64_t in_slice : index.from(axis_ + 1)) place.push_back(in_slice);
    return place;
  }

 private:
  Indexing indexing_;
  int axis_;
  Dims dims_;
  std::vector<std::int64_t> indices_;  ///< Row-major, and none negative.
};

Element gathered(const Inputs& inputs, Indexing indexing, int axis) {
  return [x = inputs(Role::x), place = PlaceInX(inputs, indexing, axis)](const Dims& index) {
    return x.number(place(index));
  };
}

// The terms of these two are an element of x and then its updates.

Number combined_integers(ScatterMode mode, Type type, std::span<const Number> terms) {
  Function function = Function::add;
  if (mode == ScatterMode::product) function = Function::mul;
  if (mode == ScatterMode::min) function = Function::min;
  if (mode == ScatterMode::max) function = Function::max;
  std::int64_t total = terms[0].bits();
  for (const Number& term : terms.subspan(1)) {
    total = evaluate_integers(function, type, total, term.bits(), 0);
  }
  const std::int64_t divisor = mode == ScatterMode::mean ? std::ssize(terms) : 1;
  return Number::of_type(
      type, evaluate_integers(Function::floor_div, type == u64 ? u64 : s64, total, divisor, 0));
}

Expected combined_floats(ScatterMode mode, std::span<const Number> terms) {
  if (mode == ScatterMode::sum || mode == ScatterMode::mean) {
    Sum sum;
    for (const Number& term : terms) sum.add(term);
    return mode == ScatterMode::sum ? sum.total() : sum.mean();
  }
  Expected total = terms[0];
  for (const Expected& term : terms.subspan(1)) {
    if (mode == ScatterMode::product) total = total * term;
    if (mode == ScatterMode::min) total.value = lesser(total.value, term.value);
    if (mode == ScatterMode::max) total.value = greater(total.value, term.value);
  }
  return total;
}

}  // namespace

Element define(const Gather& gather, const Inputs& inputs, Role /*output*/) {
  return gathered(inputs, Indexing::slices, gather.axis);
}

Element define(const GatherElements& gather, const Inputs& inputs, Role /*output*/) {
  return gathered(inputs, Indexing::elements, gather.axis);
}

Element define(const GatherCoordinates& gather, const Inputs& inputs, Role /*output*/) {
  return gathered(inputs, Indexing::coordinates, gather.batch_axes);
}

Element define(const Scatter& scatter, const Inputs& inputs, Role /*output*/) {
  const Stored x = inputs(Role::x);
  const Stored updates = inputs(Role::updates);
  const PlaceInX place(inputs, scatter.indexing, scatter.axis);
  // For each update, its row-major positions in x and among the updates.
  using Move = std::pair<std::int64_t, std::int64_t>;
  std::vector<Move> moves;
  whole_of(updates.dims()).for_each([&](const Dims& index) {
    moves.emplace_back(position_of(place(index), x.dims()), std::ssize(moves));
  });
  std::ranges::sort(moves);
  return [x, updates, moves = std::move(moves), mode = scatter.mode,
          type = inputs.problem[Role::x].type](const Dims& index) -> Number {
    std::vector<Number> terms = {x.number(index)};
    const std::int64_t position = position_of(index, x.dims());
    auto move = std::ranges::lower_bound(moves, position, {}, &Move::first);
    for (; move != moves.end() && move->first == position; ++move) {
      terms.push_back(updates.number(index_at(move->second, updates.dims())));
    }
    if (mode == ScatterMode::replace || terms.size() == 1) return terms.back();
    if (is_integer(type)) return combined_integers(mode, type, terms);
    return combined_floats(mode, terms);
  };
}

Element define(const UpdateSlice& update, const Inputs& inputs, Role /*output*/) {
  const Stored x = inputs(Role::x);
  const Stored updates = inputs(Role::updates);
  const Stored starts = inputs(Role::start);
  const int axis = update.axis;
  const std::int64_t length = updates.dims()[axis];
  whole_of(starts.dims()).for_each([&](const Dims& at) {
    const std::int64_t start = starts.number(at).bits();
    if (start >= 0 && start <= x.dims()[axis] - length) return;
    throw Error(ErrorCode::invalid_argument,
                fmt::format("update_slice: start {} at position {} puts a slice of {} outside an "
                            "axis of {}",
                            start, at[0], length, x.dims()[axis]));
  });
  return [=](const Dims& index) {
    const std::int64_t in_slice = index[axis] - starts.number({index[0]}).bits();
    const bool is_updated = in_slice >= 0 && in_slice < length;
    return is_updated ? updates.number(with(index, axis, in_slice)) : x.number(index);
  };
}

}  // namespace keirin::engines::definitions

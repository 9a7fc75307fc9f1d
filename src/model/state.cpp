#include "src/model/state.hpp"

#include <bit>
#include <cstring>

#include "src/core/fail.hpp"
#include "src/core/pages.hpp"

namespace keirin {
namespace detail {
namespace {

/// Growing copies a cache, which takes as long as attending to it a few times. So small steps cost
/// little, and waste at most a sixteenth. All states climb the same ladder, and so share their
/// plans.
std::int64_t capacity_for(std::int64_t positions) {
  constexpr std::uint64_t shortest_step = 64;
  const auto step = static_cast<std::int64_t>(
      std::max(shortest_step, std::bit_floor(static_cast<std::uint64_t>(positions)) / 16));
  return (positions / step + 1) * step;
}

Array zeros(Type type, const Dims& dims) {
  Array array = Array::allocate(type, dims);
  std::fill_n(array.data<std::byte>(), array.spec.bytes(), std::byte{0});
  return array;
}

/// A guess at how many positions a call adds. Token ids have that many, and a mask has more.
std::int64_t new_positions(const Signature& signature,
                           std::span<const std::optional<Array>> inputs) {
  std::optional<std::int64_t> fewest;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const std::optional<Array>& input = inputs[index];
    if (!input || !signature.inputs[index].open_axes().contains(1)) continue;
    fewest = std::min(input->spec.dims[1], fewest.value_or(input->spec.dims[1]));
  }
  return fewest.value_or(1);
}

bool has_zeros_from(const Array& mask, std::int64_t first) {
  const auto& [type, dims, strides, alignment] = mask.spec;
  for (std::int64_t row = 0; row < dims[0]; ++row) {
    for (std::int64_t at = first; at < dims[1]; ++at) {
      if (read_element(type, mask.data(), row * strides[0] + at * strides[1]) == 0) return true;
    }
  }
  return false;
}

Array padded_mask(const Array& mask, std::int64_t capacity) {
  const auto& [type, dims, strides, alignment] = mask.spec;
  Array padded = zeros(type, {dims[0], capacity});
  const std::int64_t bytes = bits_of(type) / 8;
  const std::int64_t run = strides[1] == 1 ? dims[1] : 1;
  for (std::int64_t row = 0; row < dims[0]; ++row) {
    for (std::int64_t at = 0; at < dims[1]; at += run) {
      std::copy_n(mask.data<std::byte>() + (row * strides[0] + at * strides[1]) * bytes,
                  run * bytes, padded.data<std::byte>() + (row * capacity + at) * bytes);
    }
  }
  return padded;
}

}  // namespace

Array copy_of_positions(const Array& array, int axis, std::int64_t first, std::int64_t count,
                        std::int64_t capacity) {
  const Type type = array.spec.type;
  if (bits_of(type) < 8) fail(ErrorCode::unsupported, "cannot cut an array of {}", name_of(type));
  Dims dims = array.spec.dims;
  const std::int64_t held = std::exchange(dims[axis], capacity);
  const std::int64_t bytes = dims.from(axis + 1).product() * bits_of(type) / 8;
  const TensorSpec spec = {type, dims, row_major.strides_for(dims)};
  const Array copy = {spec, allocate_weights(spec.bytes())};
  const std::int64_t lines = spec.elements() == 0 ? 0 : spec.bytes() / (capacity * bytes);
  for (std::int64_t line = 0; line < lines; ++line) {
    std::byte* const to = copy.data<std::byte>() + line * capacity * bytes;
    std::copy_n(array.data<std::byte>() + (line * held + first) * bytes, count * bytes, to);
    std::fill(to + count * bytes, to + capacity * bytes, std::byte{0});
  }
  return copy;
}

StateData::StateData(std::shared_ptr<const Signature> signature, const StateOptions& options)
    : signature_(std::move(signature)),
      pairs_(pairs_of(*signature_, options.pairs)),
      narrow_type_(options.type == f32 ? std::nullopt : options.type),
      held_(pairs_.size()) {
  if (narrow_type_ && narrow_type_ != f16 && narrow_type_ != bf16) {
    fail("new_state: the type must be f32, f16 or bf16, got {}", name_of(*narrow_type_));
  }
}

StateData::StateData(const StateData& other)
    : signature_(other.signature_),
      pairs_(other.pairs_),
      narrow_type_(other.narrow_type_),
      held_(other.held_) {
  // Nothing writes to an array that is not a cache's, so the two can share it.
  for (std::size_t index = 0; index < held_.size(); ++index) {
    if (pairs_[index].axis >= 0) resize(index, capacity_for(held_[index].length));
  }
}

std::int64_t StateData::capacity_of(std::size_t index) const {
  const std::optional<Array>& buffer = held_[index].buffer;
  return buffer ? buffer->spec.dims[pairs_[index].axis] : 0;
}

void StateData::resize(std::size_t index, std::int64_t capacity) {
  Held& held = held_[index];
  if (!held.buffer) return;
  held.buffer = copy_of_positions(*held.buffer, pairs_[index].axis, 0, held.length, capacity);
}

Array StateData::first_array(const Pair& pair, std::span<const std::optional<Array>> inputs) const {
  const Type declared = signature_->inputs[pair.input].type;
  const bool may_narrow = pair.axis >= 0 && declared == f32;
  return zeros(may_narrow ? narrow_type_.value_or(f32) : declared,
               first_dims(*signature_, pair, inputs));
}

void StateData::fit_mask(Array& mask, Loan& loan) {
  const Slack& slack = *signature_->slack;
  const std::int64_t total = loan.total = mask.spec.dims[1];
  std::int64_t capacity = capacity_for(total);
  for (std::size_t index = 0; index < held_.size(); ++index) {
    if (!pairs_[index].has_slack) continue;
    const std::int64_t added = total - held_[index].length;
    if (added < 0) {
      fail("input \"{}\" must cover the state's {} positions and the new ones, got {}", slack.mask,
           held_[index].length, to_string(mask.spec.dims));
    }
    loan.lengths.data<std::int64_t>()[index] = added;
    capacity = std::max(capacity, capacity_of(index));
  }
  // Each sequence's new keys end where its ones do, so padding would move them onto older ones.
  const std::int64_t held =
      held_[std::ranges::find(pairs_, true, &Pair::has_slack) - pairs_.begin()].length;
  if (held > 0 && total > held + 1 && has_zeros_from(mask, held)) {
    fail(
        "input \"{}\" has zeros among several new positions, which this model takes only in a "
        "state's first call",
        slack.mask);
  }
  for (std::size_t index = 0; index < held_.size(); ++index) {
    if (pairs_[index].has_slack && capacity_of(index) != capacity) resize(index, capacity);
  }
  if (slack.mask_takes_zeros && bits_of(mask.spec.type) >= 8) mask = padded_mask(mask, capacity);
}

StateData::Loan StateData::lend(std::span<std::optional<Array>> inputs, bool in_place) {
  if (narrow_type_ && !in_place) {
    fail(ErrorCode::unsupported, "a state in {} needs a model of one stage, and this has several",
         name_of(*narrow_type_));
  }
  Loan loan = {in_place, zeros(s64, {std::ssize(pairs_)})};
  const std::int64_t added = new_positions(*signature_, inputs);
  std::vector<Array> arrays(pairs_.size());
  for (std::size_t index = 0; index < held_.size(); ++index) {
    const Held& held = held_[index];
    if (!held.buffer) {
      arrays[index] = first_array(pairs_[index], inputs);
      const Dims& dims = arrays[index].spec.dims;
      if (!pairs_[index].has_slack &&
          std::ranges::count(dims, 0) > (pairs_[index].axis < 0 ? 0 : 1)) {
        loan.doubt = fmt::format(
            "; the model does not declare enough sizes of \"{}\", so the state began it as {}",
            signature_->inputs[pairs_[index].input].name, to_string(dims));
      }
    }
    if (!held.buffer || pairs_[index].axis < 0 || (in_place && pairs_[index].has_slack)) continue;
    loan.lengths.data<std::int64_t>()[index] = held.length;
    if (!in_place && capacity_of(index) != held.length) resize(index, held.length);
    if (in_place && held.is_growing && capacity_of(index) <= held.length + added) {
      resize(index, capacity_for(held.length + added));
    }
  }
  if (in_place && std::ranges::any_of(pairs_, &Pair::has_slack)) {
    fit_mask(inputs[position_of(signature_->inputs, signature_->slack->mask)].value(), loan);
  }
  for (std::size_t index = 0; index < held_.size(); ++index) {
    inputs[pairs_[index].input] = held_[index].buffer.value_or(arrays[index]);
  }
  return loan;
}

void StateData::check(std::span<const std::optional<Array>> inputs,
                      std::span<const Array> outputs) const {
  for (std::size_t index = 0; index < pairs_.size(); ++index) {
    const Pair& pair = pairs_[index];
    const Dims& before = inputs[pair.input].value().spec.dims;
    const Dims& after = outputs[index].spec.dims;
    bool is_alike = before.size() == after.size();
    for (int axis = 0; is_alike && axis < before.size(); ++axis) {
      is_alike =
          axis == pair.axis || before[axis] == after[axis] || (before[axis] == 0 && pair.axis >= 0);
    }
    if (is_alike) continue;
    fail(
        "the state's \"{}\" was {} and became {}, but may grow only along an axis that has a name "
        "of its own in the model",
        signature_->inputs[pair.input].name, to_string(before), to_string(after));
  }
}

void StateData::keep(const Loan& loan, std::span<Array> outputs) noexcept {
  for (std::size_t index = 0; index < held_.size(); ++index) {
    const Pair& pair = pairs_[index];
    std::int64_t length = pair.axis < 0 ? 0 : outputs[index].spec.dims[pair.axis];
    if (loan.is_in_place) {
      length = pair.has_slack ? loan.total : outputs.back().data<std::int64_t>()[index];
    }
    held_[index] = {std::move(outputs[index]), length, length > held_[index].length};
  }
}

std::int64_t StateData::length() const {
  return std::ranges::max_element(held_, {}, &Held::length)->length;
}

void StateData::truncate(std::int64_t kept) {
  const std::int64_t whole = length();
  if (kept < 0 || kept > whole) fail("truncate: the state has {} positions, not {}", whole, kept);
  if (kept == 0) return void(std::ranges::fill(held_, Held{}));
  if (kept == whole) return;
  for (std::size_t index = 0; index < held_.size(); ++index) {
    if (held_[index].length == whole) continue;
    fail("truncate: \"{}\" is not a cache of the state's {} positions, so it cannot be cut back",
         signature_->inputs[pairs_[index].input].name, whole);
  }
  for (Held& held : held_) held.length = kept;
}

std::size_t StateData::bytes() const {
  std::size_t total = 0;
  for (const Held& held : held_) total += held.buffer ? held.buffer->spec.bytes() : 0;
  return total;
}

}  // namespace detail

State::State(std::unique_ptr<detail::StateData> data) : data_(std::move(data)) {}

State::State(const State& other) {
  const std::lock_guard lock(other.data_->mutex);
  data_ = std::make_unique<detail::StateData>(*other.data_);
}

State& State::operator=(const State& other) {
  State copy(other);
  data_.swap(copy.data_);
  return *this;
}

State::~State() = default;

std::int64_t State::length() const {
  const std::lock_guard lock(data_->mutex);
  return data_->length();
}

void State::truncate(std::int64_t length) {
  const std::lock_guard lock(data_->mutex);
  data_->truncate(length);
}

std::size_t State::bytes() const {
  const std::lock_guard lock(data_->mutex);
  return data_->bytes();
}

}  // namespace keirin

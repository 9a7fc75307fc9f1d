// Reading a problem's inputs as doubles, by logical index.
#pragma once

#include <keirin/problem.hpp>

namespace keirin::engines::definitions {

inline std::int64_t offset_at(const Dims& index, const TensorSpec& spec) {
  std::int64_t offset = 0;
  for (int axis = 0; axis < spec.rank(); ++axis) offset += index[axis] * spec.strides[axis];
  return offset;
}

/// A value. An integer has all its bits here too, since a double would round one of 64 bits.
struct Number : Expected {
  Number(const Expected& real = {}) : Expected(real) {}
  static Number whole(std::int64_t integer, double tolerance = 0) {
    Number number({static_cast<double>(integer), tolerance});
    number.integer = integer;
    return number;
  }
  /// The integer of this type that has these bits.
  static Number of_type(Type type, std::int64_t bits, double tolerance = 0) {
    Number number = whole(bits, tolerance);
    if (type == u64) number.value = static_cast<double>(static_cast<std::uint64_t>(bits));
    return number;
  }

  bool is_beyond_s64() const { return integer && *integer < 0 && value > 0; }

  /// For a value that is known to be whole.
  std::int64_t bits() const { return integer ? *integer : static_cast<std::int64_t>(value); }

  std::optional<std::int64_t> integer;
};

/// One operand. Along an axis of one element any index will do, so it broadcasts.
class Stored {
 public:
  Stored(const TensorSpec& spec, const void* data) : spec_(spec), data_(data) {
    for (int axis = 0; axis < spec.rank(); ++axis) {
      if (spec.dims[axis] == 1) spec_.strides[axis] = 0;
    }
  }
  /// Stands in for an optional operand that is absent.
  explicit Stored(double everywhere) : everywhere_(everywhere) {}

  bool present() const { return data_ != nullptr; }
  const Dims& dims() const { return spec_.dims; }

  double operator()(const Dims& index) const {
    return present() ? read_element(spec_.type, data_, offset_at(index, spec_)) : everywhere_;
  }

  Number number(const Dims& index) const {
    if (spec_.type != s64 && spec_.type != u64) return Expected{(*this)(index)};
    return Number::of_type(spec_.type,
                           static_cast<const std::int64_t*>(data_)[offset_at(index, spec_)]);
  }

  /// The value for the group that holds `index` of a tensor of dimensions `whole`.
  double for_group(Dims index, const Dims& whole) const {
    for (int axis = 0; axis < spec_.rank(); ++axis) {
      const std::int64_t groups = spec_.dims[axis];
      if (groups != 1 && groups != whole[axis]) index[axis] /= whole[axis] / groups;
    }
    return (*this)(index);
  }

 private:
  TensorSpec spec_;
  const void* data_ = nullptr;
  double everywhere_ = 0;
};

/// An operand with the scale and zero point that it may have.
struct Quantized {
  Stored stored;
  Stored scale = Stored(1);
  Stored zero_point = Stored(0);

  const Dims& dims() const { return stored.dims(); }
  bool is_plain() const { return !scale.present() && !zero_point.present(); }

  double operator()(const Dims& index) const {
    if (is_plain()) return stored(index);
    return (stored(index) - zero_point.for_group(index, dims())) * scale.for_group(index, dims());
  }
};

struct Inputs {
  const Problem& problem;
  std::span<void* const> buffers;

  Stored in_slot(int slot) const { return {problem.operands[slot].spec, buffers[slot]}; }
  Stored operator()(Role role, double if_absent = 0) const {
    return problem.has(role) ? in_slot(problem.slot(role)) : Stored(if_absent);
  }
  Quantized quantized(Role role) const {
    const Inputs& inputs = *this;
    if (role == Role::x) {
      return {inputs(role), inputs(Role::x_scale, 1), inputs(Role::x_zero_point)};
    }
    if (role == Role::w) {
      return {inputs(role), inputs(Role::w_scale, 1), inputs(Role::w_zero_point)};
    }
    return {inputs(role)};
  }
};

/// The indices from `begin` up to but not including `end`.
struct Box {
  Dims begin;
  Dims end;

  /// Steps to the next index in row-major order, and tells whether there was one.
  bool advance(Dims& index) const {
    for (int axis = index.size() - 1; axis >= 0; --axis) {
      if (++index[axis] < end[axis]) return true;
      index[axis] = begin[axis];
    }
    return false;
  }

  void for_each(const auto& visit) const {
    if (!std::ranges::equal(begin, end, std::less())) return;
    Dims index = begin;
    do {
      visit(index);
    } while (advance(index));
  }
};

inline Box whole_of(const Dims& dims) { return {Dims::filled(dims.size(), 0), dims}; }

/// Row-major. Axes of one element broadcast.
inline std::int64_t position_of(const Dims& index, const Dims& dims) {
  std::int64_t position = 0;
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != 1) position = position * dims[axis] + index[axis];
  }
  return position;
}

inline Dims index_at(std::int64_t position, const Dims& dims) {
  Dims index = dims;
  for (int axis = dims.size() - 1; axis >= 0; --axis) {
    index[axis] = position % dims[axis];
    position /= dims[axis];
  }
  return index;
}

inline Dims with(Dims index, int axis, std::int64_t value) {
  index[axis] = value;
  return index;
}

}  // namespace keirin::engines::definitions

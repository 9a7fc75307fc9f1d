// The types of results, from those of the arguments.
#pragma once

#include <keirin/operation.hpp>

namespace keirin::detail {

/// The widest float type among these: f32 for a mix of bf16 and f16, and if there is none but f8.
Type widest_float(std::span<const Type> types);
inline Type widest_float(std::initializer_list<Type> types) {
  return widest_float(std::span(types));
}

/// The same if any is a float. Otherwise the narrowest integer type of whole bytes that holds the
/// values of all. None holds both u64 and a signed type, and then it is f64, as in NumPy.
Type common_type(std::span<const Type> types);
inline Type common_type(std::initializer_list<Type> types) { return common_type(std::span(types)); }

/// For integers, the first of s32, s64 and u64 that holds the type. A float stays as it is.
Type at_least_s32(Type type);

/// Of a function that gives floats. It is f64 for a common type of 64 bits.
inline Type float_type(Type common) { return bits_of(common) == 64 ? f64 : widest_float({common}); }
/// What values of this type are computed in: a narrow float is held as f32.
inline Type arithmetic_type(Type type) { return is_integer(type) || type == f64 ? type : f32; }
/// The float type through which integers saturate in `type` without rounding on the way.
inline Type float_that_holds(Type type) {
  return is_integer(type) && bits_of(type) > 16 ? f64 : f32;
}

Type product_type(Type x, Type w);
Type reduced_type(ReduceMode mode, Type x);
/// `arguments` has the types of the values, which leaves out `select`'s condition.
Type result_type(const Formula& formula, std::span<const Type> arguments);

/// Whether a step of this function can have an integer type, or a float one.
bool has_integer_step(Function function);
bool has_float_step(Function function);

/// Whether every value of one type is a value of the other.
bool is_lossless(Type from, Type to);
/// Whether the conversion is of integers to a type that lacks some of them, and so wraps.
bool wraps(Type from, Type to);
/// Whether a step takes an argument of this type without a conversion before it. A condition that
/// is not 0 then stays so, and a step in f32 gets nothing of 64 bits, which would keep it from
/// fusing.
inline bool is_taken_as_it_is(Type argument, Type step) {
  return is_integer(step) ? is_lossless(argument, step) : bits_of(argument) <= bits_of(step);
}
/// Whether some integers would come out otherwise if they were converted to f32 on the way.
inline bool rounds_twice_through_f32(Type from, Type to) {
  return is_integer(from) && !is_lossless(from, f32) && to == bf16;
}

}  // namespace keirin::detail

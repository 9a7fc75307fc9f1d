// A Problem: one piece of a graph that one kernel can do, free of UIDs and data.
#pragma once

#include <keirin/operation.hpp>
#include <vector>

namespace KEIRIN_API keirin {

enum class Access : std::uint8_t {
  read,
  constant,     ///< Read, and the same on every run.
  overwritten,  ///< Read, and may be the result's own buffer, with its strides and element size.
  written,
};

/// A tensor of a problem.
struct Operand {
  Role role = Role::x;
  TensorSpec spec = {};
  Access access = Access::read;
};

/// An argument of an epilogue step.
struct Value {
  enum class Source : std::uint8_t {
    anchor,   ///< What the problem's operation computed.
    operand,  ///< An operand of role `extra`: the result's dimensions, stride 0 where broadcast.
    step,     ///< An earlier step.
  };
  Source source = Source::anchor;
  int index = 0;  ///< Into `Problem::operands` or `Problem::epilogue`.

  bool operator==(const Value&) const = default;
};

struct EpilogueStep {
  Formula formula = {};
  std::array<Value, 3> arguments = {};  ///< Those beyond the function's arity are ignored.
  /// What it computes in: its arguments are first converted to this type, as `convert` would. Its
  /// value has the type too, unless it is a comparison. A step of floats is f32 or f64, and one of
  /// integers wraps, and is `convert`, `select` or a function of two but `div`, `atan2` and
  /// `prelu`.
  Type type = f32;

  Type value_type() const { return is_comparison(formula.function) ? boolean : type; }
  /// Whether it needs an engine with `Engine::typed_steps`.
  bool is_typed() const { return type != f32 || formula.function == Function::convert; }
};

/// The planner fuses no more steps than this, so a kernel can keep their values on its stack.
inline constexpr int max_epilogue_steps = 16;

/// The narrowest arithmetic allowed on f32 data. It is a permission, not an obligation.
enum class MathMode : std::uint8_t { strict, tf32, bf16, f16, any };
KEIRIN_NAMES(MathMode, strict, tf32, bf16, f16, any);

/// Strict sums are at least f32, and exact for integers. Relaxed allows narrower partial sums.
enum class Accumulation : std::uint8_t { strict, relaxed };
KEIRIN_NAMES(Accumulation, strict, relaxed);

struct Numerics {
  MathMode math = MathMode::strict;
  Accumulation accumulation = Accumulation::strict;
  /// The same engine and the same bits on every run, at every thread count. On the CPU, a decoder
  /// also gives a sequence the same bits whatever else is in its batch.
  bool deterministic = false;
  /// A matmul of floats by weights of up to 8 bits may round x to s8, in blocks of `byte_block`
  /// along the depth. That moves an element by at most 1/254 of the largest in its block.
  bool byte_activations = false;
};

inline constexpr std::int64_t byte_block = 32;

struct Problem {
  Operation operation = {};
  /// The order in which a kernel gets its buffers. There is always one of role `result`.
  std::vector<Operand> operands = {};
  /// Applied to each element that the operation computes. The last value is stored as
  /// `write_element` would store it, so that saturates, except that an integer reaches a narrow
  /// float by way of f32. Bias, activations, residuals and requantisation are all steps.
  std::vector<EpilogueStep> epilogue = {};
  Numerics numerics = {};

  OpKind kind() const { return kind_of(operation); }
  template <class Attributes>
  const Attributes& as() const {
    return std::get<Attributes>(operation);
  }

  /// The slot (the position in `operands`) of the first operand in this role, or -1.
  int slot(Role role) const;
  bool has(Role role) const { return slot(role) >= 0; }
  /// The first operand in this role, which must be there.
  const TensorSpec& operator[](Role role) const;

  /// The type of what the operation computes, before the epilogue. Sums of integers wrap in it.
  Type anchor_type() const;
  Type type_of(const Value& value) const;
  /// That of a convolution, a pool or a gradient of one. Null for any other operation.
  const Window* window() const;
  /// Those of its products, with the taps in the padding. 0 for an operation that has none.
  double multiply_adds() const;
  /// Whether it is a matmul to which `byte_activations` applies, by its own or by the numerics.
  bool allows_byte_activations() const;

  /// One word, without spaces or quotes, that `parse` reads back as an equal problem.
  std::string text() const;
  static Problem parse(std::string_view text);
  std::size_t hash() const;
  bool operator==(const Problem& other) const;
};

/// The right value of one output element.
struct Expected {
  double value = 0;  ///< Before it is rounded to the output's type.
  /// How far from it a right computation in f32 can land, to first order. It follows from the
  /// length of the sum and the size of its terms, and leaves out the final rounding.
  double tolerance = 0;
};

}  // namespace keirin

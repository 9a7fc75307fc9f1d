#include "engines/cpu/gemm/product_epilogue.hpp"

#include <limits>

namespace keirin::engines {
namespace {

/// Two scales, a bias, and a batch norm's mean, factor and shift.
constexpr int most_column_steps = 6;

/// The value that a step continues, if the steps so far are a plain chain.
Value running_value(int step) { return step == 0 ? Value{} : Value{Value::Source::step, step - 1}; }

/// Whether a step after this one reads the value that this one continues.
bool is_read_later(const Problem& problem, int step) {
  return std::any_of(problem.epilogue.begin() + step + 1, problem.epilogue.end(),
                     [&](const EpilogueStep& later) {
                       const int arity = arity_of(later.formula.function);
                       return std::count(later.arguments.begin(), later.arguments.begin() + arity,
                                         running_value(step)) > 0;
                     });
}

/// The slot of the operand that a binary step combines with the running value, or -1.
int partner_of(const EpilogueStep& step, Value running) {
  const auto [first, second, unused] = step.arguments;
  const Value other = first == running ? second : first;
  const bool commutes = step.formula.function != Function::sub;
  const bool continues = first == running || (commutes && second == running);
  return continues && other.source == Value::Source::operand ? other.index : -1;
}

void drop_leading_steps(Problem& problem, int count) {
  problem.epilogue.erase(problem.epilogue.begin(), problem.epilogue.begin() + count);
  for (EpilogueStep& step : problem.epilogue) {
    for (Value& value : step.arguments) {
      if (value.source != Value::Source::step) continue;
      value = value.index < count ? Value{} : Value{Value::Source::step, value.index - count};
    }
  }
}

}  // namespace

GridAxes BatchAxes::stacked() const {
  GridAxes axes{batch, columns};
  for (const std::int64_t axis : rows) axes.rows.push_back(axis);
  return axes;
}

bool needs_whole_sums(const Problem& problem) {
  if (problem.epilogue.empty()) return problem[Role::result].type == s32;
  return std::ranges::any_of(problem.epilogue, [](const EpilogueStep& step) {
    const auto arguments = std::span(step.arguments).first(arity_of(step.formula.function));
    return step.type != f32 && std::ranges::count(arguments, Value{}) > 0;
  });
}

ProductEpilogue::ProductEpilogue(const Problem& problem, const BatchAxes& axes, InstructionSet set,
                                 bool sums_integers)
    : rest_(take_leading_steps(problem, axes, set, sums_integers)) {
  const Walk rows(problem[Role::result], axes.rows);
  result_pitch_ = rows.stride();
  ends_in_registers_ = rest_.is_plain_store() && rows.linear();
}

Epilogue ProductEpilogue::take_leading_steps(Problem problem, const BatchAxes& axes,
                                             InstructionSet set, bool sums_integers) {
  settings_.keeps_integers = sums_integers && needs_whole_sums(problem);
  if (settings_.keeps_integers) {
    return {problem, axes.stacked(), set, {Lanes::s32, problem.anchor_type()}};
  }
  int taken = 0;
  while (taken < std::ssize(problem.epilogue) && take(problem, taken, axes, set)) ++taken;
  drop_leading_steps(problem, taken);
  requantizer_ = Requantizer::of(problem, axes.stacked(), set);
  return {problem, axes.stacked(), set, {.type = taken > 0 ? f32 : problem.anchor_type()}};
}

bool ProductEpilogue::take(const Problem& problem, int index, const BatchAxes& axes,
                           InstructionSet set) {
  const EpilogueStep& step = problem.epilogue[index];
  const auto [function, alpha, beta, form] = step.formula;
  if (settings_.clamps || step.is_typed() || form != Form::value || is_read_later(problem, index))
    return false;

  const bool is_relu = function == Function::relu && alpha == 0;
  if (is_relu || function == Function::clip || function == Function::clip_open) {
    if (step.arguments[0] != running_value(index)) return false;
    settings_.clamps = true;
    settings_.low = static_cast<float>(alpha);
    settings_.high = is_relu ? std::numeric_limits<float>::infinity() : static_cast<float>(beta);
    return true;
  }

  const bool is_arithmetic =
      function == Function::add || function == Function::sub || function == Function::mul;
  if (residual_ || !is_arithmetic) return false;
  const int slot = partner_of(step, running_value(index));
  if (slot < 0) return false;
  const TensorSpec& spec = problem.operands[slot].spec;
  const Extra extra{slot, Grid(spec, axes.stacked(), set), function == Function::sub};
  const Walk rows(spec, axes.rows);
  if (!rows.linear()) return false;
  const bool is_by_column = rows.stride() == 0 || extent_of(spec.dims, axes.rows) == 1;
  if (is_by_column && settings_.column_steps < most_column_steps) {
    if (function == Function::mul) settings_.multiplying_steps |= 1 << settings_.column_steps;
    ++settings_.column_steps;
    column_values_.push_back(extra);
    return true;
  }
  if (function != Function::add || !extra.grid.has_float_rows()) return false;
  residual_ = extra;
  residual_pitch_ = rows.stride();
  return true;
}

TileEpilogue ProductEpilogue::prepare(const Arguments& arguments, const Rect& rect,
                                      float* scratch) const {
  TileEpilogue epilogue = settings_;
  Block values = {scratch, round_up(rect.columns, max_lanes)};
  epilogue.column_values = values;
  for (const auto& [slot, grid, is_subtracted] : column_values_) {
    grid.load(arguments.buffers[slot], {rect.row, 1, rect.column, rect.columns}, values);
    if (is_subtracted) {
      std::transform(values.data, values.data + rect.columns, values.data, std::negate());
    }
    values.data += values.pitch;
  }
  if (residual_) {
    const auto* residual = static_cast<const float*>(arguments.buffers[residual_->slot]);
    epilogue.residual = {residual + residual_->grid.offset(rect.row, rect.column), residual_pitch_};
  }
  return epilogue;
}

Block ProductEpilogue::result(const Arguments& arguments, const Rect& rect) const {
  return {arguments.get<float>(Role::result) + rest_.result().offset(rect.row, rect.column),
          result_pitch_};
}

}  // namespace keirin::engines

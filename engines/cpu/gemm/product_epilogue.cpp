#include "engines/cpu/gemm/product_epilogue.hpp"

#include <bitset>

#include "engines/cpu/simd/chain.hpp"

namespace keirin::engines {
namespace {

using StepSet = std::bitset<max_epilogue_steps>;

/// Takes steps out of the epilogue. The one whose value the others read becomes the anchor.
void drop_steps(Problem& problem, StepSet dropped) {
  std::vector<EpilogueStep> rest;
  std::array<Value, max_epilogue_steps> renamed{};
  for (std::size_t index = 0; index < problem.epilogue.size(); ++index) {
    if (dropped[index]) continue;
    renamed[index] = {Value::Source::step, static_cast<int>(rest.size())};
    EpilogueStep& step = rest.emplace_back(problem.epilogue[index]);
    for (Value& value : std::span(step.arguments).first(arity_of(step.formula.function))) {
      if (value.source == Value::Source::step) value = renamed[value.index];
    }
  }
  if (!rest.empty() && dropped[problem.epilogue.size() - 1]) rest.clear();  // Nothing reads them.
  problem.epilogue = std::move(rest);
}

/// What a tile needs to read or write this tensor where it lies, or nothing if it cannot.
std::optional<TileFeatures> features_for(const TensorSpec& spec, const BatchAxes& axes) {
  if (!Walk(spec, axes.rows).linear() || !Walk(spec, axes.columns).is_adjacent()) return {};
  if (spec.type == bf16 || spec.type == f16) return half_floats;
  if (spec.type == u8 || spec.type == s8) return quantizing;
  return spec.type == f32 ? std::optional<TileFeatures>(0) : std::nullopt;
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

/// Turns links into the tile's steps.
class ProductEpilogue::Compiler {
 public:
  ProductEpilogue& epilogue;
  const Problem& problem;
  const BatchAxes& axes;
  InstructionSet set;
  StepSet taken = {};

  Matrix matrix(int slot) const {
    const TensorSpec& spec = problem.operands[slot].spec;
    return {{slot, Grid(spec, axes.stacked(), set)}, Walk(spec, axes.rows).stride()};
  }

  bool take(const Link& link) {
    if (closes_round_trip(link)) return take_round_trip(link);
    if (take_product_of_scales(link)) return true;
    const Function function = link.formula.function;
    TileStep step{kind_of(function), static_cast<int>(epilogue.column_values_.size()),
                  static_cast<float>(link.formula.alpha), static_cast<float>(link.formula.beta)};
    if (arity_of(function) == 2 && is_by_column(link.other)) {
      add_column_values(link);
    } else if (arity_of(function) == 2) {
      if (function != Function::add || !take_residual(link.other, step)) return false;
    } else if (step.kind == TileStep::round_trip) {
      add_column_values(std::nullopt, 0);
    }
    if (step.kind >= TileStep::divide) epilogue.features_ |= quantizing;
    epilogue.steps_.push_back(step);
    taken.set(link.step);
    return true;
  }

 private:
  static TileStep::Kind kind_of(Function function) {
    if (function == Function::mul) return TileStep::multiply;
    if (function == Function::div) return TileStep::divide;
    if (function == Function::round) return TileStep::round;
    if (function == Function::clip) return TileStep::clamp;
    return function == Function::convert ? TileStep::round_trip : TileStep::add;
  }

  /// Whether it subtracts the zero point, a byte, with which the last three steps have quantised.
  bool closes_round_trip(const Link& link) const {
    constexpr std::array quantizing_steps = {TileStep::round, TileStep::add, TileStep::round_trip};
    const std::span steps(epilogue.steps_);
    if (link.formula.function != Function::sub || !is_by_column(link.other) || steps.size() < 3 ||
        !std::ranges::equal(steps.last(3), quantizing_steps, {}, &TileStep::kind)) {
      return false;
    }
    const auto& [added, is_negated, number] = epilogue.column_values_[steps.end()[-2].row];
    const Type type = problem.type_of(link.other);
    const bool is_conversion = !epilogue.column_values_.back().operand;
    return is_conversion && (type == u8 || type == s8) && !is_negated &&
           added->slot == link.other.index;
  }

  bool take_round_trip(const Link& link) {
    std::vector<TileStep>& steps = epilogue.steps_;
    const TileStep trip{TileStep::round_trip, steps.end()[-2].row, steps.back().low,
                        steps.back().high};
    steps.resize(steps.size() - 3);
    steps.push_back(trip);
    epilogue.column_values_.pop_back();
    epilogue.column_values_.back().is_negated = true;
    taken.set(link.step);
    return true;
  }

  /// Takes a link that multiplies by the product of one number and of values by column.
  bool take_product_of_scales(const Link& link) {
    if (link.formula.function != Function::mul) return false;
    Value factor = link.other;
    std::optional<Link> scales = peel(factor, Function::mul);
    if (!scales || !is_by_column(factor)) return false;
    const auto is_one_float = [&](Value value) {
      const TensorSpec& spec = problem.operands[value.index].spec;
      return spec.type == f32 && spec.bytes() == sizeof(float);
    };
    if (!is_one_float(factor)) std::swap(factor, scales->other);
    if (!is_one_float(factor)) return false;
    const int row = static_cast<int>(epilogue.column_values_.size());
    epilogue.steps_.push_back({TileStep::multiply, row});
    epilogue.column_factors_.push_back({row, factor.index});
    add_column_values(scales);
    taken.set(link.step);
    return true;
  }

  bool is_by_column(Value value) const {
    if (value.source != Value::Source::operand) return false;
    const TensorSpec& spec = problem.operands[value.index].spec;
    const Walk rows(spec, axes.rows);
    return (rows.linear() && rows.stride() == 0) || extent_of(spec.dims, axes.rows) == 1;
  }

  void add_column_values(const std::optional<Link>& link, float otherwise = 0) {
    if (!link) return epilogue.column_values_.push_back({{}, false, otherwise});
    epilogue.column_values_.push_back(
        {matrix(link->other.index), link->formula.function == Function::sub});
    taken.set(link->step);
  }

  /// Goes back from a value to what a link of this function, with values by column, made it from.
  std::optional<Link> peel(Value& value, Function function) const {
    if (value.source != Value::Source::step || !link_after(problem, value)) return {};
    const EpilogueStep& step = problem.epilogue[value.index];
    if (step.formula.function != function) return {};
    for (const Value running : std::span(step.arguments).first(2)) {
      const std::optional<Link> link = link_at(problem, value.index, running);
      if (!link || !is_by_column(link->other)) continue;
      value = running;
      return link;
    }
    return {};
  }

  /// One of bytes may be dequantised on its way.
  bool take_residual(Value value, TileStep& step) {
    const std::optional<Link> scale = peel(value, Function::mul);
    const std::optional<Link> zero_point = peel(value, Function::sub);
    if (epilogue.residual_ || value.source != Value::Source::operand) return false;
    const auto features = features_for(problem.operands[value.index].spec, axes);
    if (!features || (features != quantizing && (scale || zero_point))) return false;
    if (features == quantizing) add_column_values(scale, 1);
    if (zero_point) add_column_values(zero_point);
    step.kind = zero_point ? TileStep::add_shifted_residual : TileStep::add_residual;
    epilogue.residual_ = matrix(value.index);
    epilogue.features_ |= *features;
    return true;
  }
};

ProductEpilogue::ProductEpilogue(Problem problem, const BatchAxes& axes, InstructionSet set,
                                 bool sums_integers)
    : kernels_(tile_kernels(set)), keeps_integers_(sums_integers && needs_whole_sums(problem)) {
  Compiler compiler{*this, problem, axes, set};
  Value running;
  while (!keeps_integers_) {
    const std::optional<Link> link = link_after(problem, running);
    if (!link || !compiler.take(*link)) break;
    running = link->value();
  }
  const Anchor anchor{keeps_integers_ ? Lanes::s32 : Lanes::f32, problem.type_of(running)};
  drop_steps(problem, compiler.taken);

  const int slot = problem.slot(Role::result);
  TensorSpec& result = problem.operands[slot].spec;
  const auto features = features_for(as_lanes(result, anchor.lanes), axes);
  if (!features || !problem.epilogue.empty()) {
    rest_.emplace(problem, axes.stacked(), set, anchor);
    return;
  }
  result = as_lanes(result, anchor.lanes);
  result_ = compiler.matrix(slot);
  features_ |= *features;
}

TileEpilogue ProductEpilogue::prepare(const Arguments& arguments, const Rect& rect,
                                      float* scratch) const {
  const Block values = {scratch, round_up(rect.columns, max_lanes)};
  float* row = values.data;
  for (const auto& [operand, is_negated, number] : column_values_) {
    if (operand) {
      operand->grid.load(operand->tensor(arguments), {rect.row, 1, rect.column, rect.columns},
                         {row, values.pitch});
    } else {
      std::fill_n(row, rect.columns, number);
    }
    if (is_negated) std::transform(row, row + rect.columns, row, std::negate());
    row += values.pitch;
  }
  for (const ColumnFactor& factor : column_factors_) {
    const float number = *static_cast<const float*>(arguments.buffers[factor.slot]);
    for (float& value : std::span(values.row(factor.row), rect.columns)) value *= number;
  }
  return {steps_, values, residual_ ? residual_->at(arguments, rect) : TypedBlock(), features_,
          keeps_integers_};
}

void ProductEpilogue::complete(const Arguments& arguments, const Rect& rect, Block sums,
                               const TileEpilogue& prepared) const {
  kernels_.finish(sums, {0, rect.rows, 0, rect.columns}, prepared, target(arguments, rect, sums));
  finish(arguments, rect, sums);
}

}  // namespace keirin::engines

// Sums, products, minima and maxima of integers, in integers.
//
// x is a matrix of outputs by terms, or its transpose if that is how it lies. A task folds one
// block of it after another into a block of totals in L1, element by element, and at the end folds
// that in halves along the terms. Integers give the same result in any order.
#include <cmath>

#include "engines/cpu/simd/axes.hpp"
#include "engines/cpu/simd/elements.hpp"
#include "engines/cpu/simd/epilogue.hpp"
#include "engines/cpu/simd/loops.hpp"
#include "engines/cpu/simd/typed_source.hpp"

namespace keirin::engines {
namespace {

/// As s64, the totals and a block that is converted take less than L1 together.
constexpr std::int64_t block_elements = 1024;
/// Fewer terms than this in a row would leave lanes idle, and are better transposed.
constexpr std::int64_t fewest_adjacent_terms = 32;
/// Leaves a block several rows, which share the calls of the last folds.
constexpr std::int64_t most_columns = 256;
constexpr double cycles_per_element = 0.5;

Function function_of(ReduceMode mode) {
  if (mode == ReduceMode::sum) return Function::add;
  if (mode == ReduceMode::product) return Function::mul;
  return mode == ReduceMode::min ? Function::min : Function::max;
}

double identity_of(ReduceMode mode, Type type) {
  if (mode == ReduceMode::sum || mode == ReduceMode::product) return mode == ReduceMode::product;
  if (mode == ReduceMode::max) return lowest_of(type);
  return bits_of(type) == 64 ? HUGE_VAL : highest_of(type);  // A double lacks the highest.
}

/// The type of the lanes that hold the totals.
Type total_type(const Problem& problem) {
  return bits_of(problem.anchor_type()) < 32 ? s32 : problem.anchor_type();
}

struct Orientation {
  explicit Orientation(const Problem& problem) {
    const TensorSpec& x = problem[Role::x];
    const Dims& reduced = problem.as<Reduce>().axes;
    for (const std::int64_t axis : long_axes(x)) {
      terms_are_columns = reduced.contains(axis);
      (terms_are_columns ? terms : outputs).push_back(axis);
    }
    terms_are_columns &= extent_of(x.dims, terms) >= fewest_adjacent_terms;
  }

  GridAxes axes(const Dims& of_terms) const {
    return terms_are_columns ? GridAxes{outputs, of_terms} : GridAxes{of_terms, outputs};
  }
  Rect rect(Range of_outputs, Range of_terms) const {
    if (!terms_are_columns) std::swap(of_outputs, of_terms);
    return {of_outputs.begin, of_outputs.size(), of_terms.begin, of_terms.size()};
  }

  Dims outputs;
  Dims terms;
  bool terms_are_columns = false;
};

class IntegerReduction {
 public:
  IntegerReduction(const Problem& problem, InstructionSet set)
      : orientation_(problem),
        lanes_(lanes_for(total_type(problem))),
        outputs_(problem[Role::result].elements()),
        terms_(extent_of(problem[Role::x].dims, orientation_.terms)),
        x_(problem, Role::x, orientation_.axes(orientation_.terms), lanes_, set),
        epilogue_(problem, orientation_.axes({}), set, {lanes_, problem.anchor_type()}),
        fold_(step_kernel({function_of(problem.as<Reduce>().mode)}, lanes_, set)) {
    write_element(total_type(problem), &identity_, 0,
                  identity_of(problem.as<Reduce>().mode, problem[Role::x].type));
    const bool by_terms = orientation_.terms_are_columns;
    const std::int64_t rows = by_terms ? outputs_ : terms_;
    const std::int64_t widest =
        std::max(most_columns, block_elements / std::max<std::int64_t>(rows, 1));
    const std::int64_t columns = std::clamp<std::int64_t>(by_terms ? terms_ : outputs_, 1, widest);
    block_terms_ = by_terms ? columns : block_elements / columns;
    block_outputs_ = by_terms ? block_elements / columns : columns;
  }

  void operator()(const Context& context) const {
    const double cycles = cycles_per_element * outputs_ * terms_;
    for_each_part(context, outputs_, block_outputs_, cycles, [&](Range part, int /*worker*/) {
      for_each_piece(part, block_outputs_, 1,
                     [&](Range outputs) { reduce(context.arguments, outputs); });
    });
  }

 private:
  void reduce(const Arguments& arguments, Range outputs) const {
    alignas(cache_line) float sums[2 * block_elements];
    alignas(cache_line) float buffer[TypedSource::buffer_floats(block_elements)];
    const int width = width_of(lanes_);
    std::int64_t held = std::clamp<std::int64_t>(terms_, 1, block_terms_);
    const Rect whole = orientation_.rect(outputs, {0, held});
    const Block totals = {sums, whole.columns * width};
    const auto fold = [&](ConstBlock more, const Rect& rect) {
      fold_({{Spread{sums, totals.pitch, width}, Spread{more.data, more.pitch, width}},
             totals,
             rect.rows,
             rect.columns,
             0,
             0});
    };
    copy_elements(32 * width, whole.rows * whole.columns, {&identity_, 0, 0}, {sums});
    for (std::int64_t first = 0; first < terms_; first += block_terms_) {
      const Rect rect = orientation_.rect(outputs, {first, std::min(terms_, first + block_terms_)});
      fold(x_.view(arguments, rect, buffer), rect);
    }
    for (; held > 1; held = ceil_div(held, 2)) {
      const Rect upper = orientation_.rect({0, outputs.size()}, {ceil_div(held, 2), held});
      fold({totals.row(upper.row) + upper.column * width, totals.pitch}, upper);
    }
    epilogue_.finish(arguments, orientation_.rect(outputs, {0, 1}), totals);
  }

  Orientation orientation_;
  Lanes lanes_;
  std::int64_t outputs_;
  std::int64_t terms_;
  TypedSource x_;
  Epilogue epilogue_;
  PassKernel fold_;
  std::int64_t identity_ = 0;  ///< One lane, in its first bytes.
  std::int64_t block_outputs_;
  std::int64_t block_terms_;
};

}  // namespace

Engine cpu_reduce_integers() {
  const auto build = [](const Request& request, const Config& /*config*/) {
    return Kernel{IntegerReduction(request.problem, instruction_set_of(request.device))};
  };
  return {
      .name = "cpu.reduce.integers",
      .ops = {OpKind::reduce},
      .in_place = {Role::extra},
      .needs = {{"a result in integers",
                 [](const Request& request) { return is_integer(request.problem.anchor_type()); }}},
      .priority = {{.priority = 50}},
      .build = build};
}

}  // namespace keirin::engines

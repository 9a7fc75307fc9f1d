// Steps become passes, with runs of scaling, adding and clipping merged into one. A block goes
// through all passes a chunk at a time, and what they hand on stays in buffers on the stack.
#include "engines/cpu/simd/epilogue.hpp"

#include <bit>
#include <limits>

#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {
namespace {

/// For all buffers together. A usual chain touches two of five, which is half of L1.
constexpr std::int64_t stack_floats = 10 * std::int64_t{1024};

/// Chunks that are transposed are about square, so that both sides move whole cache lines.
constexpr std::int64_t transposed_width = 64;

constexpr float infinity = std::numeric_limits<float>::infinity();

using Steps = std::span<const EpilogueStep>;

/// For each step, the last step that reads its value.
std::array<int, max_epilogue_steps> last_readers(Steps steps) {
  std::array<int, max_epilogue_steps> readers{};
  for (int step = 0; step < std::ssize(steps); ++step) {
    for (int index = 0; index < arity_of(steps[step].formula.function); ++index) {
      const Value& value = steps[step].arguments[index];
      if (value.source == Value::Source::step) readers[value.index] = step;
    }
  }
  return readers;
}

/// Consecutive steps that one kernel does.
struct Merged {
  int steps = 0;
  PassKernel kernel = nullptr;
  float alpha = -infinity;
  float beta = infinity;
  int arity = 1;
  std::array<Value, max_pass_inputs> arguments = {};
};

/// As many steps from `first` on as fit the affine kernel, each reading the one before it and
/// being the last to do so; or else the first step alone.
Merged merge(Steps steps, int first, std::span<const int> last_reader, InstructionSet set) {
  Merged merged = {.arguments = {steps[first].arguments[0]}};
  const auto take = [&](Function function) {
    const int step = first + merged.steps;
    if (step == std::ssize(steps) || (step > first && last_reader[step - 1] != step)) return false;
    const auto& [formula, arguments] = steps[step];
    if (formula.function != function || formula.form != Form::value) return false;
    if (function == Function::relu && formula.alpha != 0) return false;
    if (arity_of(function) == 2) {
      const Value running = step > first ? Value{Value::Source::step, step - 1} : arguments[0];
      if (step > first && arguments[0] == arguments[1]) return false;
      merged.arguments[merged.arity++] = arguments[arguments[0] == running ? 1 : 0];
    } else {
      merged.alpha = static_cast<float>(formula.alpha);
      if (function != Function::relu) merged.beta = static_cast<float>(formula.beta);
    }
    ++merged.steps;
    return true;
  };
  const bool scaled = take(Function::mul);
  int addends = 0;
  while (addends < 2 && take(Function::add)) ++addends;
  for (const Function clamp : {Function::relu, Function::clip, Function::clip_open}) {
    if (take(clamp)) break;
  }
  merged.kernel = affine_kernel(scaled, addends, set);
  if (merged.steps > 0) return merged;

  const auto& [formula, arguments] = steps[first];
  return {.steps = 1,
          .kernel = formula_kernel(formula, set),
          .alpha = static_cast<float>(formula.alpha),
          .beta = static_cast<float>(formula.beta),
          .arity = arity_of(formula.function),
          .arguments = {arguments[0], arguments[1], arguments[2]}};
}

}  // namespace

Epilogue::Epilogue(const Problem& problem, const GridAxes& axes, InstructionSet set)
    : result_(problem[Role::result], axes, set),
      result_slot_(problem.slot(Role::result)),
      transposes_(result_.transposes()) {
  const Steps steps = problem.epilogue;
  const std::array last_reader = last_readers(steps);
  std::array<int, max_epilogue_steps> buffer_of_step{};
  std::array<int, max_epilogue_steps> busy_until{};  // The last step that reads each buffer.
  int buffers = 1;
  passes_.reserve(steps.size());
  if (!steps.empty()) extras_.reserve(problem.operands.size() - 1);
  for (int first = 0; first < std::ssize(steps);) {
    const Merged merged = merge(steps, first, last_reader, set);
    Pass pass = {merged.kernel, merged.alpha, merged.beta, merged.arity};
    for (int index = 0; index < merged.arity; ++index) {
      const auto [source, which] = merged.arguments[index];
      pass.inputs[index] = {source,
                            source == Value::Source::operand
                                ? extra_for(which, problem, axes, set)
                                : buffer_of_step[source == Value::Source::step ? which : 0]};
    }
    first += merged.steps;
    while (busy_until[pass.buffer] >= first) ++pass.buffer;
    busy_until[pass.buffer] = last_reader[first - 1];
    buffer_of_step[first - 1] = pass.buffer;
    buffers = std::max(buffers, pass.buffer + 1);
    passes_.push_back(pass);
  }
  chunk_floats_ = stack_floats / (max_pass_inputs + buffers) / max_lanes * max_lanes;
}

int Epilogue::extra_for(int slot, const Problem& problem, const GridAxes& axes,
                        InstructionSet set) {
  const auto found = std::ranges::find(extras_, slot, &SlotGrid::slot);
  if (found != extras_.end()) return static_cast<int>(found - extras_.begin());
  extras_.emplace_back(problem, slot, problem[Role::result].dims, axes, set);
  transposes_ |= extras_.back().grid.transposes();
  return static_cast<int>(extras_.size()) - 1;
}

/// A single pass over tensors that are used where they lie may need little or no buffer.
bool Epilogue::fits_buffers(const Rect& rect) const {
  if (rect.rows * std::max<std::int64_t>(rect.columns, max_lanes) <= chunk_floats_) return true;
  if (passes_.size() > 1 || !result_.is_block(rect)) return false;
  return std::ranges::all_of(extras_, [&](const SlotGrid& extra) {
    return extra.grid.is_block(rect) || (extra.grid.columns().repeats(rect.column, rect.columns) &&
                                         rect.rows * max_lanes <= chunk_floats_);
  });
}

void Epilogue::finish(const Arguments& arguments, const Rect& rect, ConstBlock block) const {
  if (passes_.empty()) return result_.store(arguments.buffers[result_slot_], rect, block);
  if (rect.rows == 0 || rect.columns == 0) return;
  if (fits_buffers(rect)) return finish_chunk(arguments, rect, block);
  std::int64_t width = chunk_floats_;
  if (transposes_) width = std::max(transposed_width, width / rect.rows / max_lanes * max_lanes);
  width = std::min(width, rect.columns);
  std::int64_t height = chunk_floats_ / std::max<std::int64_t>(width, max_lanes);
  if (transposes_) height = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(height));
  for (std::int64_t row = 0; row < rect.rows; row += height) {
    for (std::int64_t column = 0; column < rect.columns; column += width) {
      const Rect chunk = {rect.row + row, std::min(height, rect.rows - row), rect.column + column,
                          std::min(width, rect.columns - column)};
      finish_chunk(arguments, chunk, {block.row(row) + column, block.pitch});
    }
  }
}

void Epilogue::finish_chunk(const Arguments& arguments, const Rect& rect, ConstBlock block) const {
  alignas(cache_line) float stack[stack_floats];
  float* const for_values = stack + max_pass_inputs * chunk_floats_;
  void* const result = arguments.buffers[result_slot_];
  const bool direct = result_.is_block(rect);
  PassCall call;
  call.rows = rect.rows;
  call.columns = rect.columns;
  for (const Pass& pass : passes_) {
    for (int index = 0; index < pass.arity; ++index) {
      const auto [source, which] = pass.inputs[index];
      if (source == Value::Source::anchor) {
        call.inputs[index] = {block.data, block.pitch};
      } else if (source == Value::Source::step) {
        call.inputs[index] = {for_values + which * chunk_floats_, rect.columns};
      } else if (const SlotGrid& extra = extras_[which]; extra.grid.is_block(rect)) {
        const Block in_place = extra.grid.block_at(extra.tensor(arguments), rect);
        call.inputs[index] = {in_place.data, in_place.pitch};
      } else {
        call.inputs[index] =
            extra.grid.spread(extra.tensor(arguments), rect, stack + index * chunk_floats_);
      }
    }
    call.output = direct && &pass == &passes_.back()
                      ? result_.block_at(result, rect)
                      : Block{for_values + pass.buffer * chunk_floats_, rect.columns};
    call.alpha = pass.alpha;
    call.beta = pass.beta;
    pass.kernel(call);
  }
  if (!direct) result_.store(result, rect, call.output);
}

}  // namespace keirin::engines

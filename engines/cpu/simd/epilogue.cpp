// A block goes through all passes a chunk at a time, and what they hand on stays in buffers on the
// stack.
#include "engines/cpu/simd/epilogue.hpp"

#include <bit>

#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {
namespace {

/// For all buffers together. A usual chain touches two of five, which is half of L1.
constexpr std::int64_t stack_floats = 10 * std::int64_t{1024};

/// Chunks that are transposed are about square, so that both sides move whole cache lines.
constexpr std::int64_t transposed_width = 64;

}  // namespace

Epilogue::Epilogue(const Problem& problem, const GridAxes& axes, InstructionSet set, Anchor anchor)
    : Epilogue(problem, axes, set, compile_epilogue(problem, anchor, set)) {}

Epilogue::Epilogue(const Problem& problem, const GridAxes& axes, InstructionSet set, PassList list)
    : result_(as_lanes(problem[Role::result], list.stored), axes, set),
      result_slot_(problem.slot(Role::result)),
      passes_(std::move(list.passes)),
      anchor_width_(list.anchor_width),
      buffer_floats_(stack_floats / (max_pass_inputs + list.buffers) / (2 * max_lanes) *
                     (2 * max_lanes)),
      chunk_elements_(buffer_floats_ / list.width),
      transposes_(result_.transposes()) {
  extras_.reserve(list.extras.size());
  for (const auto& [slot, lanes] : list.extras) {
    extras_.emplace_back(slot, Grid(as_lanes(problem.operands[slot].spec, lanes),
                                    problem[Role::result].dims, axes, set));
    transposes_ |= extras_.back().grid.transposes();
  }
}

/// A single pass over tensors that are used where they lie may need little or no buffer.
bool Epilogue::fits_buffers(const Rect& rect) const {
  if (rect.rows * std::max<std::int64_t>(rect.columns, max_lanes) <= chunk_elements_) return true;
  if (passes_.size() > 1 || !result_.is_block(rect)) return false;
  return std::ranges::all_of(extras_, [&](const SlotGrid& extra) {
    return extra.grid.is_block(rect) || (extra.grid.columns().repeats(rect.column, rect.columns) &&
                                         rect.rows * max_lanes <= chunk_elements_);
  });
}

void Epilogue::finish(const Arguments& arguments, const Rect& rect, ConstBlock block) const {
  if (passes_.empty()) return result_.store(arguments.buffers[result_slot_], rect, block);
  if (rect.rows == 0 || rect.columns == 0) return;
  if (fits_buffers(rect)) return finish_chunk(arguments, rect, block);
  std::int64_t width = chunk_elements_;
  if (transposes_) width = std::max(transposed_width, width / rect.rows / max_lanes * max_lanes);
  width = std::min(width, rect.columns);
  std::int64_t height = chunk_elements_ / std::max<std::int64_t>(width, max_lanes);
  if (transposes_) height = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(height));
  for (std::int64_t row = 0; row < rect.rows; row += height) {
    for (std::int64_t column = 0; column < rect.columns; column += width) {
      const Rect chunk = {rect.row + row, std::min(height, rect.rows - row), rect.column + column,
                          std::min(width, rect.columns - column)};
      finish_chunk(arguments, chunk, {block.row(row) + column * anchor_width_, block.pitch});
    }
  }
}

void Epilogue::finish_chunk(const Arguments& arguments, const Rect& rect, ConstBlock block) const {
  alignas(cache_line) float stack[stack_floats];
  float* const for_values = stack + max_pass_inputs * buffer_floats_;
  void* const result = arguments.buffers[result_slot_];
  const bool direct = result_.is_block(rect);
  PassCall call;
  call.rows = rect.rows;
  call.columns = rect.columns;
  for (const Pass& pass : passes_) {
    for (int index = 0; index < pass.arity; ++index) {
      const auto [source, which, width] = pass.inputs[index];
      if (source == Value::Source::anchor) {
        call.inputs[index] = {block.data, block.pitch, width};
      } else if (source == Value::Source::step) {
        call.inputs[index] = {for_values + which * buffer_floats_, rect.columns * width, width};
      } else if (const SlotGrid& extra = extras_[which]; extra.grid.is_block(rect)) {
        const Block in_place = extra.grid.block_at(extra.tensor(arguments), rect);
        call.inputs[index] = {in_place.data, in_place.pitch, width};
      } else {
        call.inputs[index] =
            extra.grid.spread(extra.tensor(arguments), rect, stack + index * buffer_floats_);
      }
    }
    call.output = direct && &pass == &passes_.back()
                      ? result_.block_at(result, rect)
                      : Block{for_values + pass.buffer * buffer_floats_, rect.columns * pass.width};
    call.alpha = static_cast<float>(pass.formula.alpha);
    call.beta = static_cast<float>(pass.formula.beta);
    call.formula = &pass.formula;
    pass.kernel(call);
  }
  if (!direct) result_.store(result, rect, call.output);
}

}  // namespace keirin::engines

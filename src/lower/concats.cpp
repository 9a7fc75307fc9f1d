// A part that has a buffer to itself moves into its slice of the result, with every view that reads
// or writes it. Concats go from last to first, so that a nested one has its final place before its
// own parts move. If those lie side by side already, as when several concats take ever more of the
// same list, the result moves onto them instead. Each element is written once, so steps keep their
// order.
#include "src/lower/concats.hpp"

#include <numeric>

#include "src/graph/strides.hpp"

namespace keirin::detail {
namespace {

/// Rows of less than a cache line would slow every step that touches them, and not just one copy.
constexpr std::int64_t shortest_row_bits = 512;

/// How the elements of a dense tensor find their places in another view of the same dimensions.
class Move {
 public:
  Move(const SizedSpec& from, const View& to) : to_(to) {
    const Dims order = from.at().axis_order();
    for (int position = from.rank() - 1; position >= 0; --position) {
      const Size extent = from.dims[order[position]];
      const Size stride = to.spec.strides[order[position]];
      if (extent == 1) continue;
      if (!extents_.empty() && matches(stride, extents_.back() * strides_.back())) {
        extents_[extents_.size() - 1] *= extent;
      } else {
        extents_.push_back(extent);
        strides_.push_back(stride);
      }
    }
  }

  /// Whether the axes keep their order, and the rows stay long and contiguous.
  bool keeps_layout() const {
    if (extents_.empty()) return true;
    const bool is_long = extents_.size() == 1 || extents_[0].hint() * bits() >= shortest_row_bits;
    return is_long && strides_[0].hint() == 1 && std::ranges::is_sorted(hints_of(strides_));
  }

  /// Nothing if an axis of the view runs on from one row into the next, or it loses alignment.
  std::optional<View> of(View view) const {
    Shape reach = Shape::filled(extents_.size(), 0);
    const auto moved = [&](Size distance, Size times) {
      Size result = 0;
      for (int level = 0; level < extents_.size(); ++level) {
        // Testing first spares the sizes a quotient that is always 0.
        const Size carry = distance < extents_[level] ? 0 : distance / extents_[level];
        const Size within = distance - carry * extents_[level];
        reach[level] += within * times;
        result += within * strides_[level];
        distance = carry;
      }
      return result;
    };
    const std::int64_t bytes = bits() / 8;
    view.place = {to_.place.buffer, to_.place.offset + moved(view.place.offset / bytes, 1) * bytes};
    for (int axis = 0; axis < view.spec.rank(); ++axis) {
      const Size steps = view.spec.dims[axis] - 1;
      if (steps > 0) view.spec.strides[axis] = moved(view.spec.strides[axis], steps);
    }
    const std::int64_t alignment = std::gcd(to_.spec.alignment, known_divisor(view.place.offset));
    const bool is_aligned = view.spec.alignment == 0 || alignment % view.spec.alignment == 0;
    const bool fits = std::ranges::equal(reach, extents_, std::less());
    return is_aligned && fits ? std::optional(view) : std::nullopt;
  }

 private:
  int bits() const { return bits_of(to_.spec.type); }

  View to_;
  Shape extents_;  ///< Innermost first, merged where the new strides allow.
  Shape strides_;
};

/// The parts come first among a concat's operands, and without an epilogue the result comes last.
View result_of(const Step& concat) { return concat.views[concat.slots() - 1]; }

int axis_of(const Step& concat) { return concat.problem.as<Concat>().axis; }

/// Where each part belongs, if the result is `whole`.
std::vector<View> slices_of(const Step& concat, View whole) {
  const int axis = axis_of(concat);
  std::vector<View> slices;
  for (int slot = 0; slot + 1 < concat.slots(); ++slot) {
    whole.spec.dims = concat.views[slot].spec.dims;
    slices.push_back(whole);
    View& slice = slices.back();
    if (slice.spec.alignment != 0) {
      slice.spec.alignment =
          static_cast<int>(std::gcd(slice.spec.alignment, known_divisor(slice.place.offset)));
    }
    whole.place.offset +=
        whole.spec.dims[axis] * whole.spec.strides[axis] * bits_of(whole.spec.type) / 8;
  }
  return slices;
}

bool lies_in(const View& part, const View& slice) {
  return part.spec.is_empty() || (part.place.buffer == slice.place.buffer &&
                                  matches(part.place.offset, slice.place.offset) &&
                                  part.spec.has_strides(slice.spec.strides));
}

bool is_plain_concat(const Program& program, const Step& step) {
  if (step.problem.kind() != OpKind::concat || !step.problem.epilogue.empty()) return false;
  const TensorSpec& result = step.problem[Role::result];
  const auto has_its_type = [&](const Operand& part) { return part.spec.type == result.type; };
  return bits_of(result.type) >= 8 && result.elements() != 0 && !program.is_folded(step) &&
         std::ranges::all_of(step.problem.operands, has_its_type);
}

class Mover {
 public:
  Mover(Program& program, const FirstEngine& first_engine_for)
      : program_(program), first_engine_for_(first_engine_for), buffers_(program.buffers.size()) {
    for (Step& step : program.steps) {
      for (int slot = 0; slot < step.slots(); ++slot) {
        buffers_[step.views[slot].place.buffer].uses.push_back({&step, slot});
      }
    }
    for (std::size_t index = 0; index < buffers_.size(); ++index) {
      const Storage storage = program.buffers[index].storage;
      buffers_[index].may_move = storage == Storage::intermediate;
      buffers_[index].may_receive = storage == Storage::intermediate || storage == Storage::output;
    }
    // An output that shares an input's memory must not be written any sooner than it is.
    for (const Port& port : program.ports) buffers_[port.buffer].may_receive &= port.alias < 0;
  }

  void gather_parts_of(const Step& concat) {
    const View result = result_of(concat);
    View joined = concat.views[0];
    joined.spec.dims = result.spec.dims;
    if (are_in_place(concat, joined) && try_move(result, joined)) return;
    const std::vector<View> slices = slices_of(concat, result);
    for (int slot = 0; slot < std::ssize(slices); ++slot)
      try_move(concat.views[slot], slices[slot]);
  }

 private:
  struct Use {
    Step* step;
    int slot;
  };
  struct Usage {
    std::vector<Use> uses;
    bool may_move = false;
    bool may_receive = false;
  };

  static bool are_in_place(const Step& concat, const View& whole) {
    int slot = 0;
    return std::ranges::all_of(slices_of(concat, whole), [&](const View& slice) {
      return lies_in(concat.views[slot++], slice);
    });
  }

  bool fills_its_buffer(const View& view) const {
    const Size bytes = program_.buffers[view.place.buffer].bytes;
    return bytes != 0 && matches(view.spec.bytes(), bytes) &&
           view.spec.has_strides(strides_for(layout_like(view.spec.at()), view.spec.dims));
  }

  /// A buffer is tried only once, which keeps the time in proportion to the program.
  bool try_move(const View& from, const View& to) {
    Usage& source = buffers_[from.place.buffer];
    Usage& target = buffers_[to.place.buffer];
    if (&source == &target || !target.may_receive || !fills_its_buffer(from)) return false;
    const Move move(from.spec, to);
    if (!move.keeps_layout() || !std::exchange(source.may_move, false)) return false;
    const auto can_follow = [&](const Use& use) {
      const std::optional<View> view = move.of(use.step->views[use.slot]);
      return view && keeps_engine(use, view->spec.at());
    };
    if (!std::ranges::all_of(source.uses, can_follow)) return false;
    for (const Use& use : source.uses) {
      const View view = *move.of(use.step->views[use.slot]);
      use.step->views[use.slot] = view;
      set_spec(use.step->problem, use.slot, view.spec.at());
      target.uses.push_back(use);
    }
    return true;
  }

  bool keeps_engine(const Use& use, const TensorSpec& spec) const {
    const Problem& before = use.step->problem;
    if (before.kind() == OpKind::concat) return true;
    Problem after = before;
    set_spec(after, use.slot, spec);
    return after.operands[use.slot].spec == before.operands[use.slot].spec ||
           first_engine_for_(before) == first_engine_for_(std::move(after));
  }

  Program& program_;
  const FirstEngine& first_engine_for_;
  std::vector<Usage> buffers_;
};

/// Appends a concat for each run of neighbouring parts that are not in place.
void add_what_is_left(Program& program, const Step& concat) {
  const std::vector<View> slices = slices_of(concat, result_of(concat));
  const auto must_be_copied = [&](int slot) {
    return slot < std::ssize(slices) && !lies_in(concat.views[slot], slices[slot]);
  };
  const int axis = axis_of(concat);
  for (int slot = 0; slot < std::ssize(slices); ++slot) {
    if (!must_be_copied(slot)) continue;
    Step step = program.new_step(concat.problem.operation, concat.origin);
    View run = slices[slot];
    for (run.spec.dims[axis] = 0; must_be_copied(slot); ++slot) {
      program.read(step, Role::x, concat.views[slot]);
      run.spec.dims[axis] += slices[slot].spec.dims[axis];
    }
    Program::write(step, Role::result, run);
    program.steps.push_back(std::move(step));
  }
}

/// Whether a part with elements needs no copy.
bool has_part_in_place(const Step& concat) {
  int slot = 0;
  return std::ranges::any_of(slices_of(concat, result_of(concat)), [&](const View& slice) {
    return lies_in(concat.views[slot++], slice) && !slice.spec.is_empty();
  });
}

}  // namespace

void write_concats_in_place(Program& program, const FirstEngine& first_engine_for) {
  const auto is_plain = [&](const Step& step) { return is_plain_concat(program, step); };
  if (std::ranges::none_of(program.steps, is_plain)) return;
  Mover mover(program, first_engine_for);
  for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
    if (is_plain(*step)) mover.gather_parts_of(*step);
  }
  for (Step& step : std::exchange(program.steps, {})) {
    if (is_plain(step) && has_part_in_place(step)) {
      add_what_is_left(program, step);
    } else {
      program.steps.push_back(std::move(step));
    }
  }
}

}  // namespace keirin::detail

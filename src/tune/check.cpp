#include "src/tune/check.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <random>

#include "src/select/candidate.hpp"
#include "src/tune/values.hpp"

namespace keirin::detail {
namespace {

/// Misses a fault in 2% of the elements less than once in a hundred checks.
constexpr std::int64_t sample_size = 256;
/// Of the elements that a run left as they were. An integer may well equal the poison.
constexpr std::size_t most_suspects = 32;
/// The reference's bounds are to first order, and a disqualification lasts, so it must be sure.
constexpr double tolerance_factor = 4;
/// Winograd's documented bound, relative to the largest output.
constexpr double winograd_error = 2e-5;

using Positions = std::vector<std::int64_t>;
using Fault = std::optional<std::string>;

/// The corners, where kernels have their tails, and a sample of the rest.
Positions sample_of(const Dims& dims) {
  const Dims strides = row_major.strides_for(dims);
  Positions positions = {0};
  for (int axis = 0; axis < dims.size(); ++axis) {
    for (std::size_t i = 0, known = dims[axis] > 1 ? positions.size() : 0; i < known; ++i) {
      positions.push_back(positions[i] + (dims[axis] - 1) * strides[axis]);
    }
  }
  const std::int64_t elements = dims.product();
  std::mt19937_64 random(elements);
  for (std::int64_t i = 0; i < std::min(elements, sample_size); ++i) {
    positions.push_back(elements <= sample_size ? i : std::int64_t(random() % elements));
  }
  return positions;
}

double rounded(Type type, double value) {
  std::uint64_t element = 0;
  write_element(type, &element, 0, value);
  return read_element(type, &element, 0);
}

/// Whether something within the allowance rounds to `got`. Where the made-up inputs lie outside a
/// function's domain, there is nothing to compare with.
bool agrees(Type type, double got, double expected, double allowance) {
  if (type == boolean) return got <= 1 && std::abs(got - expected) <= allowance;
  return !std::isfinite(expected) ||
         (rounded(type, expected - allowance) <= got && got <= rounded(type, expected + allowance));
}

/// The error that the notes own up to, relative to the largest output.
double declared_error(const std::vector<Note>& notes) {
  return (contains(notes, Note::winograd) ? winograd_error : 0) +
         (contains(notes, Note::reduced_precision) ? epsilon_of(bf16) : 0);
}

/// One output after a run, in host memory.
class Output {
 public:
  Output(const Rig& rig, int slot)
      : rig_(rig),
        slot_(slot),
        name_(name_of(rig.problem().operands[slot].role)),
        spec_(rig.problem().operands[slot].spec),
        bits_(bits_of(spec_.type)),
        before_(rig.initial(slot)),
        after_(rig.buffer(slot).download()) {}

  Fault wrong_element(const std::vector<Note>& notes) const {
    Positions positions = sample_of(spec_.dims);
    const std::size_t most = positions.size() + most_suspects;
    for_each_element(spec_, [&](std::int64_t position, std::int64_t offset) {
      if (is_unchanged(offset) && positions.size() < most) positions.push_back(position);
    });
    const std::vector<Expected> expected = evaluate(positions);
    double largest = 0;
    for (const Expected& each : expected) {
      if (std::isfinite(each.value)) largest = std::max(largest, std::abs(each.value));
    }
    for (std::size_t i = 0; i < positions.size(); ++i) {
      const std::int64_t offset = spec_.offset_of(positions[i]);
      // As a boolean, any byte but 0 would pass for true, and the poison too.
      const double got =
          read_element(spec_.type == boolean ? u8 : spec_.type, after_.data(), offset);
      const double allowance =
          tolerance_factor * expected[i].tolerance + declared_error(notes) * largest;
      if (agrees(spec_.type, got, expected[i].value, allowance)) continue;
      const std::string element = to_string(index_at(positions[i]));
      if (is_unchanged(offset)) return fmt::format("left {}{} unwritten", name_, element);
      return fmt::format("gave {:.7g} for {}{}, not {:.7g} within {:.2g}", got, name_, element,
                         expected[i].value, allowance);
    }
    return std::nullopt;
  }

  /// Undoes what was written to the elements, and sees whether that was all.
  Fault spoilt_gap() && {
    if (spec_.has_layout(ordered(spec_.axis_order()))) return std::nullopt;
    for_each_element(spec_, [&](std::int64_t /*position*/, std::int64_t offset) {
      std::memcpy(&after_[offset * bits_ / 8], &before_[offset * bits_ / 8], (bits_ + 7) / 8);
    });
    return after_ == before_ ? Fault() : fmt::format("wrote between the elements of {}", name_);
  }

 private:
  bool is_unchanged(std::int64_t offset) const {
    const std::int64_t at = offset * bits_ / 8;
    return after_[at] == before_[at] &&
           std::memcmp(&after_[at], &before_[at], (bits_ + 7) / 8) == 0;
  }

  Dims index_at(std::int64_t position) const {
    Dims index = spec_.dims;
    for (int axis = spec_.rank() - 1; axis >= 0; position /= spec_.dims[axis--]) {
      index[axis] = position % spec_.dims[axis];
    }
    return index;
  }

  std::vector<Expected> evaluate(const Positions& positions) const {
    const Problem& problem = rig_.problem();
    const Venue& venue = rig_.venue();
    std::vector<void*> inputs(problem.operands.size());
    for (int slot = 0; slot < std::ssize(inputs); ++slot) {
      inputs[slot] = const_cast<std::byte*>(rig_.initial(slot).data());
    }
    const Context context{
        .arguments = {problem.operands, inputs}, .pool = &venue.pool, .threads = venue.threads};
    return venue.engines.reference_for(problem.kind()).evaluate(problem, context, slot_, positions);
  }

  const Rig& rig_;
  int slot_;
  std::string_view name_;
  const TensorSpec& spec_;
  int bits_;
  const Bytes& before_;
  Bytes after_;
};

Fault fault_in(const Rig& rig, int slot, const std::vector<Note>& notes) {
  const auto& [role, spec, access] = rig.problem().operands[slot];
  if (access == Access::overwritten) return std::nullopt;  // It is the result's buffer.
  const Guarded& buffer = rig.buffer(slot);
  if (!buffer.is_poison(buffer.bytes())) return fmt::format("wrote outside {}", name_of(role));
  if (spec.elements() == 0) return std::nullopt;
  if (access != Access::written) {
    if (std::memcmp(buffer.download().data(), rig.initial(slot).data(), buffer.bytes()) == 0) {
      return std::nullopt;
    }
    return fmt::format("changed its input {}", name_of(role));
  }
  Output output(rig, slot);
  const Fault fault = output.wrong_element(notes);
  return fault ? fault : std::move(output).spoilt_gap();
}

}  // namespace

Fault fault_of(Rig& rig, const Runnable& runnable, int threads, const std::vector<Note>& notes) {
  rig.reset();
  rig.time(runnable, threads, 1);
  if (!rig.workspace(0).is_poison(runnable.workspace_bytes)) return "wrote outside its workspace";
  if (!rig.derived_guards_are_intact()) return "wrote outside its packed weights";
  for (int slot = 0; slot < std::ssize(rig.problem().operands); ++slot) {
    if (Fault fault = fault_in(rig, slot, notes)) return fault;
  }
  return std::nullopt;
}

}  // namespace keirin::detail

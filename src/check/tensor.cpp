#include "src/check/tensor.hpp"

#include "src/core/fail.hpp"
#include "src/graph/strides.hpp"

namespace keirin {
namespace detail {
namespace {

/// Of the elements that a run in place left as they were, so many are compared as well.
constexpr std::size_t most_suspects = 32;

/// For each byte of a tensor, the bits that belong to no element. Empty if there are none.
Bytes gaps_of(const TensorSpec& tensor) {
  const TensorSpec spec = without_repeats(tensor);
  const int bits = bits_of(spec.type);
  if (spec.has_layout(ordered(spec.axis_order())) && spec.elements() * bits % 8 == 0) return {};
  Bytes gaps(tensor.bytes(), std::byte{0xFF});
  if (gaps.empty()) return gaps;
  for_each_element(spec, [&](std::int64_t /*position*/, std::int64_t offset) {
    write_element(spec.type, gaps.data(), offset, 0);  // Which is all zeros in every type.
  });
  return gaps;
}

void poison_gaps(const TensorSpec& spec, Poison poison, std::byte* data) {
  const Bytes gaps = gaps_of(spec);
  for (std::size_t at = 0; at < gaps.size(); ++at) {
    data[at] = (data[at] & ~gaps[at]) | (poison.at(at) & gaps[at]);
  }
}

bool is_written(Access access) {
  return access == Access::written || access == Access::overwritten;
}

Poison poison_around(Type type, Access access) {
  return is_written(access) ? output_poison(type) : nan_poison;
}

/// What an output's elements start as. All ones would be a likely integer.
std::byte unwritten_byte(Type type) {
  return (is_integer(type) ? output_poison(type) : nan_poison).at(0);
}

/// Tells for an offset whether the element there is as it was. The first byte settles it for most.
auto unchanged_in(const std::byte* now, const std::byte* before, Type type) {
  return [=, bits = bits_of(type)](std::size_t offset) {
    const std::size_t at = offset * bits / 8;
    const std::byte difference = now[at] ^ before[at];
    if (bits < 8) return (difference & std::byte{15} << offset % 2 * 4) == std::byte{0};
    return difference == std::byte{0} && std::equal(now + at, now + at + bits / 8, before + at);
  };
}

}  // namespace

GuardedTensor::GuardedTensor(Device& device, PlanPort port, Access access, const Fill& fill,
                             const Placement& placement)
    : port_(std::move(port)),
      access_(access),
      memory_(device, port_.spec, poison_around(port_.spec.type, access), placement),
      initial_(memory_.bytes(), unwritten_byte(port_.spec.type)) {
  if (access != Access::written) write_fill(fill, port_.name, port_.spec, initial_.data());
  poison_gaps(port_.spec, poison_around(port_.spec.type, access), initial_.data());
  reset();
}

Bytes GuardedTensor::download() const {
  Bytes contents(initial_.size());
  if (!contents.empty()) memory_.device().download(contents.data(), data(), contents.size());
  return contents;
}

void GuardedTensor::restore_contents() const {
  if (!initial_.empty()) memory_.device().upload(data(), initial(), initial_.size());
}

void GuardedTensor::reset() const {
  memory_.restore_guards();
  restore_contents();
}

void GuardedTensor::check_memory(Findings& findings) const {
  memory_.check_guards(port_.name, findings);
  if (!is_written(access_)) {
    if (const auto byte = first_difference(memory_.device(), data(), initial_)) {
      findings.add_fault(fmt::format("changed its input {}, at byte {}", port_.name, *byte));
    }
    return;
  }
  const Bytes gaps = gaps_of(port_.spec);
  const Bytes contents = gaps.empty() ? Bytes() : download();
  for (std::size_t at = 0; at < gaps.size(); ++at) {
    if (((contents[at] ^ initial_[at]) & gaps[at]) == std::byte{0}) continue;
    return findings.add_fault(
        fmt::format("wrote between the elements of {}, at byte {}", port_.name, at));
  }
}

void GuardedTensor::check_values(const PlanPort& output, Positions positions, const Oracle& oracle,
                                 const Strictness& strictness, Findings& findings) {
  if (output.spec.elements() == 0) return;
  const Bytes contents = download();
  const bool is_in_place = access_ == Access::overwritten;
  Positions suspects;
  const auto is_unchanged = unchanged_in(contents.data(), initial(), port_.spec.type);
  for_each_element(port_.spec, [&](std::int64_t position, std::int64_t offset) {
    if (is_unchanged(offset) && (!is_in_place || suspects.size() < most_suspects))
      suspects.push_back(position);
  });
  if (is_in_place && std::ssize(positions) < output.spec.elements()) {
    positions.insert(positions.end(), suspects.begin(), suspects.end());
  }
  const Positions unwritten = is_in_place ? Positions() : never_written(suspects, oracle);
  if (unwritten.empty()) {
    return compare(output, contents.data(), positions, oracle.expected(positions), strictness,
                   findings);
  }
  findings.compared += output.spec.elements();
  for (const std::int64_t position : unwritten) {
    findings.add_fault(fmt::format("left {} unwritten", element_name(output, position)));
  }
}

/// An element can rightly look like the poison, but not like the poison's complement as well.
Positions GuardedTensor::never_written(Positions suspects, const Oracle& oracle) {
  if (suspects.empty()) return suspects;
  const auto invert = [&] { std::ranges::transform(initial_, initial_.begin(), std::bit_not()); };
  invert();
  try {
    oracle.run_again();
  } catch (...) {
    invert();
    throw;
  }
  const Bytes contents = download();
  const auto is_unchanged = unchanged_in(contents.data(), initial(), port_.spec.type);
  std::erase_if(suspects, [&](std::int64_t position) {
    return !is_unchanged(port_.spec.offset_of(position));
  });
  invert();
  return suspects;
}

}  // namespace detail

Constant make_constant(std::string_view name, const TensorSpec& spec, const Fill& fill,
                       const Placement& placement) {
  const auto is_negative = [](std::int64_t value) { return value < 0; };
  if (spec.strides.size() != spec.rank() || std::ranges::any_of(spec.dims, is_negative) ||
      std::ranges::any_of(spec.strides, is_negative)) {
    fail("make_constant: \"{}\" {} cannot have the strides {}", name, to_string(spec.dims),
         to_string(spec.strides));
  }
  // It is never destroyed, since another thread may be using it at exit.
  static const auto& host = *new std::shared_ptr<Device>(cpu());
  const auto memory =
      std::make_shared<detail::GuardedMemory>(*host, spec, detail::nan_poison, placement);
  detail::write_fill(fill, name, spec, memory->data());
  detail::poison_gaps(spec, detail::nan_poison, memory->data());
  return Constant::borrow(memory->data(), memory->bytes(), memory);
}

}  // namespace keirin

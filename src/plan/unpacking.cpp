#include "src/plan/unpacking.hpp"

#include <bit>

#include "src/graph/constant.hpp"
#include "src/graph/strides.hpp"
#include "src/plan/footprint.hpp"

namespace keirin::detail {
namespace {

const TensorSpec& spec_of(const PackedView& view) {
  return view.call.problem().operands[view.slot].spec;
}
std::size_t bits_in(const TensorSpec& spec) { return spec.elements() * bits_of(spec.type); }

bool are_apart(const std::vector<PackedView>& views) {
  std::vector<Footprint> footprints;
  std::vector<std::byte*> bases;
  footprints.reserve(views.size());
  bases.reserve(views.size());
  for (const PackedView& view : views) {
    footprints.push_back(footprint_of(spec_of(view), /*is_written=*/true));
    bases.push_back(std::bit_cast<std::byte*>(view.offset));  // Only their distances matter.
  }
  return !find_overlap(footprints, bases.data());
}

void unpack(const PackedView& view, std::byte* bytes, Context context) {
  const Problem& problem = view.call.problem();
  std::vector<void*> buffers(problem.operands.size());
  buffers[view.slot] = bytes + view.offset;
  context.arguments = {problem.operands, buffers};
  context.packed = view.packed.get();
  context.threads = std::min(context.threads, view.call.threads);
  view.call.kernel->unpack(context);
}

}  // namespace

std::vector<int> unpackable_slots(const KernelCall& call) {
  const Problem& problem = call.problem();
  const std::optional<Packing>& packing = CandidateData::of(call.candidate).config.packing;
  std::vector<int> slots;
  if (problem.has(Role::w)) slots.push_back(problem.slot(Role::w));
  if (packing && std::ranges::count(packing->reads, Role::w_scale) > 0 &&
      problem.has(Role::w_scale) && !is_integer(problem[Role::w_scale].type)) {
    slots.push_back(problem.slot(Role::w_scale));
  }
  return slots;
}

void keep_only_packed(const Constant& constant, std::vector<PackedView> views) {
  // Views that share no element hold all of the constant if their sizes add up to it. A weight that
  // several layers use has several equal views, of which the first will do.
  std::erase_if(views, [](const PackedView& view) { return !strides_nest(spec_of(view)); });
  const auto place = [](const PackedView& view) {
    return std::pair(view.offset, -bits_in(spec_of(view)));
  };
  std::ranges::sort(views, {}, place);
  const auto start_alike = [](const PackedView& a, const PackedView& b) {
    return a.offset == b.offset;
  };
  views.erase(std::unique(views.begin(), views.end(), start_alike), views.end());
  std::vector<PackedView> parts;
  std::size_t bits = 0;
  for (PackedView& view : views) {
    if (bits >= 8 * constant.bytes()) break;
    bits += bits_in(spec_of(view));
    parts.push_back(std::move(view));
  }
  if (bits != 8 * constant.bytes() || !are_apart(parts)) return;
  ConstantData::of(constant).give_up(
      [parts = std::move(parts)](void* bytes, const Context& context) {
        for (const PackedView& part : parts) unpack(part, static_cast<std::byte*>(bytes), context);
      });
}

}  // namespace keirin::detail

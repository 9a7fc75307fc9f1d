#include "engines/cpu/simd/target.hpp"

#include <fmt/ranges.h>
#include <hwy/targets.h>
#include <hwy/x86_cpuid.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>

namespace keirin::engines {
namespace {

struct NamedSet {
  std::string_view name;
  InstructionSet set;
};

/// Best first.
constexpr std::array<NamedSet, 8> named_sets = {{
    {"avx512_bf16", {.target = Target::avx512, .int8_dot = true, .bf16_dot = true}},
    {"avx512_vnni", {.target = Target::avx512, .int8_dot = true}},
    {"avx512", {.target = Target::avx512}},
    {"avx2_vnni", {.target = Target::avx2, .int8_dot = true}},
    {"avx2", {.target = Target::avx2}},
    {"neon_i8mm", {.int8_dot = true, .signed_dot = true}},
    {"neon_dot", {.signed_dot = true}},
    {"portable", {}},
}};

/// Highway compiles nothing below what the compiler was told to assume.
constexpr Target baseline = HWY_STATIC_TARGET == HWY_AVX3   ? Target::avx512
                            : HWY_STATIC_TARGET == HWY_AVX2 ? Target::avx2
                                                            : Target::portable;

/// The target with all the dot products that the host has for it.
InstructionSet with_host_dot_products(Target target) {
#if HWY_ARCH_X86
  using hwy::x86::IsBitSet;
  std::array<std::uint32_t, 4> features{};
  std::array<std::uint32_t, 4> more{};
  hwy::x86::Cpuid(7, 0, features.data());
  if (features[0] >= 1) hwy::x86::Cpuid(7, 1, more.data());
  const bool avx512_vnni = IsBitSet(features[2], 11);
  const bool avx512_bf16 = IsBitSet(more[0], 5);
  const bool avx_vnni = IsBitSet(more[0], 4);
  if (target == Target::avx512) return {target, avx512_vnni, avx512_bf16};
  if (target == Target::avx2) return {target, avx_vnni};
#elif HWY_ARCH_ARM_A64
  return {.target = target,
          .int8_dot = (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0,
          .signed_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0};
#endif
  return {target};
}

bool host_runs(const InstructionSet& set) {
  if (set.target < baseline) return false;
  // Elsewhere than on x86, nothing of Highway but its headers is needed.
  static const std::int64_t usable = HWY_ARCH_X86 ? hwy::SupportedTargets() & HWY_TARGETS : 0;
  const std::int64_t needed = set.target == Target::avx512 ? HWY_AVX3 : HWY_AVX2;
  if (set.target != Target::portable && (usable & needed) == 0) return false;
  const InstructionSet host = with_host_dot_products(set.target);
  return set.int8_dot <= host.int8_dot && set.bf16_dot <= host.bf16_dot &&
         set.signed_dot <= host.signed_dot;
}

const NamedSet* set_named(std::string_view name) {
  const auto* found = std::ranges::find(named_sets, name, &NamedSet::name);
  if (found != named_sets.end()) return found;
  std::array<std::string_view, named_sets.size()> names;
  std::ranges::transform(named_sets, names.begin(), &NamedSet::name);
  throw Error(ErrorCode::invalid_argument,
              fmt::format("cpu: unknown instruction set \"{}\"; the valid ones are {}", name,
                          fmt::join(names, ", ")));
}

}  // namespace

bool InstructionSet::emulates_quads() const {
  return target == Target::portable && !HWY_ARCH_ARM_A64;
}

InstructionSet instruction_set_of(const DeviceFacts& device) {
  return set_named(device.instruction_set)->set;
}

std::string best_instruction_set(const std::string& cap) {
  const NamedSet* first = cap.empty() ? named_sets.begin() : set_named(cap);
  const NamedSet* found = std::find_if(first, named_sets.end(),
                                       [](const NamedSet& named) { return host_runs(named.set); });
  return found != named_sets.end() ? std::string(found->name) : cpu_instruction_sets().back();
}

}  // namespace keirin::engines

std::vector<std::string> keirin::cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const engines::NamedSet& named : engines::named_sets) {
    if (engines::host_runs(named.set)) names.emplace_back(named.name);
  }
  return names;
}

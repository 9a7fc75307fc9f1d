#include "engines/cpu/gemm/arithmetic_choice.hpp"

#include "engines/cpu/gemm/corrections.hpp"

namespace keirin::engines {
namespace {

bool is_small_integer(Type type) { return is_integer(type) && bits_of(type) <= 8; }
bool fits_s8(Type type) { return is_small_integer(type) && type != u8; }

/// Quads are bytes of the type `left` by s8. Any other zero of x than 0 needs the sums of w's
/// columns, which packing makes. Where it fills the padding, it must be one byte.
bool fits_quads(const Problem& problem, FactorTraits traits, Type left) {
  const Type x = problem[Role::x].type;
  if (bits_of(x) != 8 || !fits_s8(problem[Role::w].type) || problem.has(Role::w_zero_point)) {
    return false;
  }
  if (!problem.has(Role::x_zero_point)) return x == left || traits.packed_whole;
  const TensorSpec& zero_point = problem[Role::x_zero_point];
  return traits.packed_whole && (zero_point.type == x || !traits.padded) &&
         zero_point.elements() == 1;
}

/// The narrowest form that holds w, less its zero point, without loss.
Arithmetic narrow_weights(const Problem& problem) {
  const Type type = problem[Role::w].type;
  if (problem.has(Role::w_scale)) return Arithmetic::floats;
  if (problem.has(Role::w_zero_point)) {
    const bool small = is_small_integer(type) && is_small_integer(problem[Role::w_zero_point].type);
    return small ? Arithmetic::f16_weights : Arithmetic::floats;
  }
  if (fits_s8(type)) return Arithmetic::s8_weights;
  if (type == bf16) return Arithmetic::bf16_weights;
  return type == f16 || bits_of(type) <= 8 ? Arithmetic::f16_weights : Arithmetic::floats;
}

/// One that is emulated comes last, but is then tested on every machine.
void offer(std::vector<Arithmetic>& list, Arithmetic dot_product, bool native, bool emulated) {
  if (native) list.insert(list.begin(), dot_product);
  if (!native && emulated) list.push_back(dot_product);
}

void offer_quads(std::vector<Arithmetic>& list, const Problem& problem, InstructionSet set,
                 FactorTraits traits) {
  // Of two dot products, the one that reads x as it lies goes in front.
  std::array quads = {std::pair(Arithmetic::signed_quads, set.signed_dot),
                      std::pair(Arithmetic::byte_quads, set.int8_dot)};
  if (problem[Role::x].type == s8) std::ranges::reverse(quads);
  for (const auto& [arithmetic, native] : quads) {
    if (!fits_quads(problem, traits, left_bytes_of(arithmetic))) continue;
    offer(list, arithmetic, native, set.emulates_quads());
  }
  // Finding the corrections takes longer than they save in one run. A data gradient has a packing
  // for each of its phases, and they could not fall back as one.
  const bool may_correct = traits.packed_whole && problem.kind() != OpKind::conv_data_gradient &&
                           problem.operands[problem.slot(Role::w)].access == Access::constant;
  if (may_correct && !set.has_int8_dot() && fits_quads(problem, traits, u8)) {
    offer(list, Arithmetic::corrected_quads, set.target != Target::portable, /*emulated=*/true);
  }
}

void offer_bf16_pairs(std::vector<Arithmetic>& list, InstructionSet set, Type left, Type right) {
  if (left != bf16 || right != bf16) return;
  offer(list, Arithmetic::bf16_pairs, set.bf16_dot, set.target == Target::portable);
}

}  // namespace

std::vector<Arithmetic> float_arithmetics(Type left, Type right, InstructionSet set) {
  std::vector list = {Arithmetic::floats};
  offer_bf16_pairs(list, set, left, right);
  return list;
}

std::vector<Arithmetic> arithmetics_for(const Problem& problem, InstructionSet set,
                                        FactorTraits traits) {
  const Type x = problem[Role::x].type;
  const Type w = problem[Role::w].type;
  const bool scaled = problem.has(Role::x_scale) || problem.has(Role::w_scale);
  const bool shifted = problem.has(Role::x_zero_point) || problem.has(Role::w_zero_point);
  const auto whole = [&](Role role) {
    return !problem.has(role) || is_integer(problem[role].type);
  };

  std::vector<Arithmetic> list;
  if (is_small_integer(x) && is_small_integer(w) && !scaled && whole(Role::x_zero_point) &&
      whole(Role::w_zero_point)) {
    const bool stays_narrow = traits.packed_whole && fits_s8(w) && !problem.has(Role::w_zero_point);
    list.push_back(stays_narrow ? Arithmetic::s8_pairs : Arithmetic::s16_pairs);
    offer_quads(list, problem, set, traits);
    return list;
  }
  if (traits.packed_whole && narrow_weights(problem) != Arithmetic::floats) {
    list.push_back(narrow_weights(problem));
  }
  list.push_back(Arithmetic::floats);
  if (!scaled && !shifted) offer_bf16_pairs(list, set, x, w);
  return list;
}

std::vector<Arithmetic> only_first(std::vector<Arithmetic> arithmetics) {
  if (arithmetics.front() == Arithmetic::corrected_quads) {
    return {Arithmetic::corrected_quads, Arithmetic::s8_pairs};
  }
  arithmetics.resize(1);
  return arithmetics;
}

std::vector<Config> for_each_arithmetic(const std::vector<Arithmetic>& arithmetics,
                                        const std::function<Config(Arithmetic)>& config_with) {
  // In the order of Arithmetic. `s8_pairs` is shown as `s16_pairs`, since a problem is offered only
  // one of the two.
  static constexpr std::array names = {
      "floats",      "bf16_weights", "f16_weights",
      "s8_weights",  "bf16_pairs",   "s16_pairs",
      "s16_pairs",   "byte_quads",   "corrected_quads_or_s16_pairs",
      "signed_quads"};
  std::vector<Config> configs;
  configs.reserve(arithmetics.size());
  for (const Arithmetic arithmetic : arithmetics) configs.push_back(config_with(arithmetic));
  const auto config_of = [&](Arithmetic arithmetic) {
    return configs.begin() + (std::ranges::find(arithmetics, arithmetic) - arithmetics.begin());
  };
  if (const auto quads = config_of(Arithmetic::corrected_quads); quads != configs.end()) {
    *quads = corrected_if_few(*quads, *config_of(Arithmetic::s8_pairs));
  }
  for (const Arithmetic arithmetic : arithmetics) {
    if (arithmetic == Arithmetic::floats) continue;
    config_of(arithmetic)
        ->knobs.push_back({"arithmetic", names[static_cast<std::size_t>(arithmetic)]});
  }
  return configs;
}

}  // namespace keirin::engines

#include "engines/cpu/gemm/quantization.hpp"

#include "engines/cpu/gemm/corrections.hpp"

namespace keirin::engines {
namespace {

bool is_small_integer(Type type) { return is_integer(type) && bits_of(type) <= 8; }
bool fits_s8(Type type) { return is_small_integer(type) && type != u8; }

/// Quads are u8 by s8. Any other zero of x than 0 must be one byte, so that it can fill the
/// padding, and needs the sums of w's columns, which packing makes.
bool fits_quads(const Problem& problem, bool packed_whole) {
  const Type x = problem[Role::x].type;
  if (bits_of(x) != 8 || !fits_s8(problem[Role::w].type) || problem.has(Role::w_zero_point))
    return false;
  if (!problem.has(Role::x_zero_point)) return x == u8 || packed_whole;
  const TensorSpec& zero_point = problem[Role::x_zero_point];
  return packed_whole && zero_point.type == x && zero_point.elements() == 1;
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
  return bits_of(type) <= 16 ? Arithmetic::f16_weights : Arithmetic::floats;
}

}  // namespace

void hoist_scale(Problem& problem, Role role, const Dims& result_axes) {
  const int slot = problem.slot(role);
  if (slot < 0) return;
  TensorSpec& scale = problem.operands[slot].spec;
  const Dims dims = problem[Role::result].dims;
  Dims strides = Dims::filled(dims.size(), 0);
  for (int axis = 0; axis < scale.rank(); ++axis) {
    if (scale.dims[axis] == 1) continue;
    if (result_axes[axis] == summed || scale.dims[axis] != dims[result_axes[axis]]) return;
    strides[result_axes[axis]] = scale.strides[axis];
  }
  scale.dims = dims;
  scale.strides = strides;
  problem.operands[slot].role = Role::extra;
  for (EpilogueStep& step : problem.epilogue) {
    for (Value& value : step.arguments) {
      if (value.source == Value::Source::step) ++value.index;
      if (value.source == Value::Source::anchor) value = {Value::Source::step, 0};
    }
  }
  problem.epilogue.insert(problem.epilogue.begin(),
                          {{Function::mul}, {Value{}, Value{Value::Source::operand, slot}}});
}

Need room_for_scales() {
  const auto steps = [](const Problem& problem) {
    return std::ssize(problem.epilogue) + problem.has(Role::x_scale) + problem.has(Role::w_scale);
  };
  return {"at most " + std::to_string(max_epilogue_steps) + " epilogue steps and scales",
          [=](const Request& request) { return steps(request.problem) <= max_epilogue_steps; },
          [=](const Request& request) { return std::to_string(steps(request.problem)); }};
}

std::vector<Role> weight_roles(const Problem& problem) {
  std::vector<Role> roles = {Role::w, Role::w_scale, Role::w_zero_point};
  std::erase_if(roles, [&](Role role) { return !problem.has(role); });
  return roles;
}

std::vector<Arithmetic> arithmetics_for(const Problem& problem, InstructionSet set,
                                        bool packed_whole) {
  const Type x = problem[Role::x].type;
  const Type w = problem[Role::w].type;
  const bool scaled = problem.has(Role::x_scale) || problem.has(Role::w_scale);
  const bool shifted = problem.has(Role::x_zero_point) || problem.has(Role::w_zero_point);
  const auto whole = [&](Role role) {
    return !problem.has(role) || is_integer(problem[role].type);
  };

  std::vector<Arithmetic> list;
  // The portable target emulates the dot products: last, but they are tested on every machine.
  const auto offer = [&](Arithmetic dot_product, bool native) {
    if (native) list.insert(list.begin(), dot_product);
    if (!native && set.target == Target::portable) list.push_back(dot_product);
  };
  if (is_small_integer(x) && is_small_integer(w) && !scaled && whole(Role::x_zero_point) &&
      whole(Role::w_zero_point)) {
    list.push_back(Arithmetic::s16_pairs);
    if (!fits_quads(problem, packed_whole)) return list;
    offer(Arithmetic::byte_quads, set.int8_dot);
    // Finding the corrections takes longer than they save in one run. A data gradient has a packing
    // for each of its phases, and they could not fall back as one.
    const bool may_correct = packed_whole && problem.kind() != OpKind::conv_data_gradient &&
                             problem.operands[problem.slot(Role::w)].access == Access::constant;
    if (may_correct && !set.int8_dot) {
      offer(Arithmetic::corrected_quads, set.target != Target::portable);
    }
    return list;
  }
  if (packed_whole && narrow_weights(problem) != Arithmetic::floats) {
    list.push_back(narrow_weights(problem));
  }
  list.push_back(Arithmetic::floats);
  if (x == bf16 && w == bf16 && !scaled && !shifted) offer(Arithmetic::bf16_pairs, set.bf16_dot);
  return list;
}

void check_zero_points(const Arguments& arguments) {
  constexpr std::int64_t largest = 32767 - 255;
  for (std::size_t slot = 0; slot < arguments.operands.size(); ++slot) {
    const auto& [role, spec, access] = arguments.operands[slot];
    const bool is_zero_point = role == Role::x_zero_point || role == Role::w_zero_point;
    if (!is_zero_point || spec.type != s32 || arguments.buffers[slot] == nullptr) continue;
    const auto* const values = static_cast<const std::int32_t*>(arguments.buffers[slot]);
    for (std::int64_t position = 0, count = spec.elements(); position < count; ++position) {
      const std::int64_t value = values[spec.offset_of(position)];
      if (std::abs(value) <= largest) continue;
      throw Error(ErrorCode::invalid_argument,
                  std::string(name_of(role)) + " is " + std::to_string(value) +
                      ", but a product of 8-bit integers needs one within " +
                      std::to_string(largest) + " of 0");
    }
  }
}

std::vector<Config> for_each_arithmetic(const std::vector<Arithmetic>& arithmetics,
                                        const std::function<Config(Arithmetic)>& config_with) {
  static constexpr std::array names = {"floats",     "bf16_weights",   "f16_weights",
                                       "s8_weights", "bf16_pairs",     "s16_pairs",
                                       "byte_quads", "corrected_quads"};
  std::vector<Config> configs;
  for (const Arithmetic arithmetic : arithmetics) {
    configs.push_back(config_with(arithmetic));
    if (arithmetic == Arithmetic::corrected_quads) {
      configs.back() = corrected_if_few(configs.back(), config_with(Arithmetic::s16_pairs));
    }
    if (arithmetic == Arithmetic::floats) continue;
    configs.back().knobs.push_back({"arithmetic", names[static_cast<std::size_t>(arithmetic)]});
  }
  return configs;
}

}  // namespace keirin::engines

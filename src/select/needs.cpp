#include <fmt/ranges.h>

#include <keirin/needs.hpp>

#include "src/graph/definition.hpp"
#include "src/graph/queries.hpp"
#include "src/select/candidate.hpp"
#include "src/select/summary.hpp"

namespace keirin::needs {
namespace {

using detail::contains;
using detail::size_text;

/// A need that every operand must meet. `describe` is given the first that does not.
template <class Holds, class Describe>
Need of_operands(std::string name, const Holds& holds, const Describe& describe) {
  const auto first_misfit = [=](const Problem& problem) {
    return std::ranges::find_if(problem.operands,
                                [&](const Operand& operand) { return !holds(problem, operand); });
  };
  return {std::move(name),
          [=](const Request& request) {
            return first_misfit(request.problem) == request.problem.operands.end();
          },
          [=](const Request& request) {
            return std::string(describe(*first_misfit(request.problem)));
          }};
}

template <class Holds, class Describe>
Need of_role(Role role, const std::string& condition, const Holds& holds,
             const Describe& describe) {
  return of_operands(
      fmt::format("{} {}", name_of(role), condition),
      [=](const Problem&, const Operand& operand) {
        return operand.role != role || holds(operand);
      },
      describe);
}

template <class Holds>
Need of_window(std::string name, Dims Window::* field, const Holds& holds) {
  return {std::move(name),
          [=](const Request& request) {
            const Window* window = request.problem.window();
            return window == nullptr || holds(window->*field);
          },
          [=](const Request& request) { return size_text(request.problem.window()->*field); }};
}

std::string choice_text(const std::vector<Type>& types) {
  std::vector<std::string_view> names(types.size());
  std::ranges::transform(types, names.begin(), [](Type type) { return name_of(type); });
  return fmt::to_string(fmt::join(names, " or "));
}

std::string layout_found(const Operand& operand) { return detail::layout_text(operand.spec); }

bool all_ones(const Dims& values) { return values.product() == 1; }

}  // namespace

Need operands(std::string name, const std::function<bool(const Problem&, const Operand&)>& fits) {
  return of_operands(std::move(name), fits, [](const Operand& operand) {
    return fmt::format("{} for {}", name_of(operand.spec.type), name_of(operand.role));
  });
}

Need types(std::vector<Type> allowed) {
  const std::string name = choice_text(allowed);
  return operands(name, [allowed = std::move(allowed)](const Problem&, const Operand& operand) {
    return contains(allowed, operand.spec.type);
  });
}

Need type(Role role, std::vector<Type> allowed) {
  const std::string condition = "of type " + choice_text(allowed);
  const auto holds = [allowed = std::move(allowed)](const Operand& operand) {
    return contains(allowed, operand.spec.type);
  };
  return of_role(role, condition, holds,
                 [](const Operand& operand) { return name_of(operand.spec.type); });
}

Need single_precision() {
  return operands("arithmetic that f32 can do", [](const Problem& problem, const Operand& operand) {
    const detail::Definition& definition = detail::definition_of(problem.operation);
    const bool is_product = definition.is_contraction;
    const Type type = operand.spec.type;
    const int bits = bits_of(type);
    const bool is_term = operand.role == Role::x || operand.role == Role::w;
    // A product's kernels read its factors where they lie, so the planner widens these first.
    const bool is_factor = is_product && (is_term || detail::is_quantization(operand.role));
    if (is_factor && (type == s16 || type == u16 || type == u32)) return false;
    const bool needs_floats =
        type == u32 || (definition.sums_integers && is_term && (!is_product || bits > 8));
    return bits <= bits_of(f32) && !(needs_floats && is_integer(problem.anchor_type()));
  });
}

Need layout(Role role, const Layout& layout) {
  return of_role(
      role, detail::layout_text(layout),
      [=](const Operand& operand) { return operand.spec.has_layout(layout); }, layout_found);
}

Need unit_stride(Role role, int axis) {
  const auto holds = [=](const Operand& operand) {
    const TensorSpec& spec = operand.spec;
    const int index = axis < 0 ? axis + spec.rank() : axis;
    if (index < 0 || index >= spec.rank()) return true;
    return spec.dims[index] <= 1 || spec.strides[index] == 1 || spec.elements() == 0;
  };
  return of_role(
      role, fmt::format("with stride 1 along axis {}", axis), holds,
      [](const Operand& operand) { return "strides " + to_string(operand.spec.strides); });
}

Need constant(Role role) {
  return of_role(
      role, "constant", [](const Operand& operand) { return operand.access == Access::constant; },
      [](const Operand& /*operand*/) { return "one that changes"; });
}

Need no_epilogue() {
  return {"no epilogue", [](const Request& request) { return request.problem.epilogue.empty(); },
          [](const Request& request) { return detail::epilogue_text(request.problem); }};
}

Need unquantized() {
  return of_operands(
      "no quantisation",
      [](const Problem&, const Operand& operand) { return !detail::is_quantization(operand.role); },
      [](const Operand& operand) { return name_of(operand.role); });
}

Need window(const Dims& size) {
  return of_window("window " + size_text(size), &Window::size,
                   [=](const Dims& found) { return found == size; });
}

Need unstrided() { return of_window("stride 1", &Window::stride, all_ones); }
Need undilated() { return of_window("dilation 1", &Window::dilation, all_ones); }

}  // namespace keirin::needs

// --problem: the library's own text for a problem, as its log and `explain` print it.
#include <fmt/format.h>

#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"

namespace keirin::cli {
namespace {

Fill fill_for(const Problem& problem, const Operand& operand) {
  switch (operand.role) {
    case Role::x_scale:
    case Role::w_scale:
      return powers_of_two(-4, -2);
    case Role::variance:
      return between(0.5, 4, 0.125);
    case Role::log_sum_exp:
      return between(4, 6, 0.125);
    case Role::y:
      return between(1.0 / 64, 1, 1.0 / 64);
    case Role::indices:
      if (const auto* gather = std::get_if<Gather>(&problem.operation)) {
        return between(0, problem[Role::x].dims[gather->axis] - 1);
      }
      return between(0, problem.as<PoolGradient>().forward.window.size.product() - 1);
    case Role::key_length:
      return between(1, problem[Role::key].dims[2]);
    case Role::extra:
      return away_from_zero(operand.spec.type, 1, 4);
    default:
      return around_zero(operand.spec.type, is_integer(operand.spec.type) ? 4 : 2, 0.125);
  }
}

void translate_problem(Translator& translator) {
  const Problem problem = Problem::parse(translator.descriptor.verbatim);
  Setup& setup = translator.setup;
  setup.numerics = problem.numerics;
  std::vector<Constant> constants;
  std::optional<Uid> overwritten;
  for (Uid slot = 0; slot < std::ssize(problem.operands); ++slot) {
    const Operand& operand = problem.operands[slot];
    const std::string name = fmt::format("{}:{}", slot, name_of(operand.role));
    if (operand.access == Access::written) {
      setup.outputs.push_back({slot, name, {.of_tolerance = 1, .most_zeros = 1}});
    } else if (operand.access == Access::constant) {
      require_memory(2.0 * operand.spec.bytes());
      constants.push_back(setup.make_constant(fill_for(problem, operand), name, operand.spec));
    } else {
      setup.inputs.push_back({slot, name, fill_for(problem, operand), operand.role == Role::w});
      if (operand.access == Access::overwritten) overwritten = slot;
    }
  }
  setup.graph = Graph(problem, constants);
  setup.operations = 2 * problem.multiply_adds();
  for (Setup::Output& output : setup.outputs) {
    const Operand& operand = problem.operands[output.uid];
    const double work =
        std::max<double>(problem.multiply_adds(), problem.operands[0].spec.elements());
    output.terms = work / std::max<std::int64_t>(operand.spec.elements(), 1);
    if (operand.role == Role::result) output.alias = overwritten;
  }
}

}  // namespace

Driver problem_driver() {
  return {"problem",
          driver_options({}),
          {.kind = DescriptorForm::Kind::verbatim},
          "driver",
          translate_problem};
}

}  // namespace keirin::cli

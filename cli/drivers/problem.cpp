// --problem: the library's own text for a problem, as its log and `explain` print it.
#include <fmt/format.h>

#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"

namespace keirin::cli {
namespace {

/// A race's data, but with keys of any length and with extras of both signs.
Fill fill_for(const Problem& problem, int slot) {
  const Operand& operand = problem.operands[slot];
  if (operand.role == Role::key_length) return between(1, problem[Role::key].dims[2]);
  if (operand.role == Role::extra) return away_from_zero(operand.spec.type, 1, 4);
  return valid_fill(problem, slot);
}

void translate_problem(Translator& translator) {
  const Problem problem = Problem::parse(translator.descriptor.verbatim);
  Setup& setup = translator.setup;
  setup.numerics = problem.numerics;
  std::vector<Constant> constants;
  for (Uid slot = 0; slot < std::ssize(problem.operands); ++slot) {
    const Operand& operand = problem.operands[slot];
    const std::string name = fmt::format("{}:{}", slot, name_of(operand.role));
    if (operand.access == Access::written) {
      setup.outputs.push_back({slot, name, {.of_tolerance = 1, .most_zeros = 1}});
    } else if (operand.access == Access::constant) {
      require_memory(2.0 * operand.spec.bytes());
      constants.push_back(setup.make_constant(fill_for(problem, slot), name, operand.spec));
    } else {
      setup.inputs.push_back({slot, name, fill_for(problem, slot), operand.role == Role::w});
    }
  }
  setup.graph = Graph(problem, constants);
  setup.operations = 2 * problem.multiply_adds();
  for (Setup::Output& output : setup.outputs) {
    const Operand& operand = problem.operands[output.uid];
    const double work =
        std::max<double>(problem.multiply_adds(), problem.operands[0].spec.elements());
    output.terms = work / std::max<std::int64_t>(operand.spec.elements(), 1);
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

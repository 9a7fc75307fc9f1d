// The enumerations, with their C++ spelling.
#include "python/bindings.hpp"

namespace bindings {
namespace {

void bind_types(nb::module_& module) {
  nb::enum_<Type> types(module, "Type", "The type of a tensor's elements.");
  for (int index = 0; index <= static_cast<int>(u64); ++index) {
    const auto type = static_cast<Type>(index);
    types.value(std::string(name_of(type)).c_str(), type);
  }
  types.export_values();
}

void bind_modes_of_planning(nb::module_& module) {
  bind_enumeration<MathMode>(module, "MathMode", "The narrowest arithmetic allowed on f32 data.");
  nb::enum_<Accumulation>(module, "Accumulation", "How wide partial sums must be.")
      .value("strict", Accumulation::strict, "At least f32, and exact s32 for integers.")
      .value("relaxed", Accumulation::relaxed);
  nb::enum_<Effort>(module, "Effort", "How hard planning looks for the fastest candidates.")
      .value("heuristic", Effort::heuristic, "The stored winner, else the first. Times nothing.")
      .value("measure", Effort::measure, "Races the best few candidates of each engine.")
      .value("exhaustive", Effort::exhaustive, "Races all candidates.");
  nb::enum_<LogLevel>(module, "LogLevel", "How much a line of the log matters.")
      .value("warning", LogLevel::warning)
      .value("info", LogLevel::info);
}

}  // namespace

void bind_enumerations(nb::module_& module) {
  bind_types(module);
  bind_enumeration<Role>(module, "Role", "The part that a tensor plays in an operation.");
  bind_enumeration<OpKind>(module, "OpKind", "What a problem's operation is.");
  bind_enumeration<Function>(module, "Function", "A function that `pointwise` applies.");
  bind_enumeration<Note>(module, "Note", "What to know of a candidate's numerics or cost.");
  bind_enumeration<Verdict>(module, "Verdict", "How a candidate fared in a race.");
  nb::enum_<Access>(module, "Access", "What a kernel does with an operand.")
      .value("read", Access::read)
      .value("constant", Access::constant, "Read, and the same on every run.")
      .value("overwritten", Access::overwritten, "Read, and may be the result's own buffer.")
      .value("written", Access::written);
  nb::enum_<ErrorCode>(module, "ErrorCode", "What kind of failure an Error is.")
      .value("invalid_argument", ErrorCode::invalid_argument)
      .value("unsupported", ErrorCode::unsupported, "No engine is left for a problem.")
      .value("out_of_memory", ErrorCode::out_of_memory)
      .value("device", ErrorCode::device)
      .value("plugin", ErrorCode::plugin)
      .value("store", ErrorCode::store);
  bind_enumeration<PoolMode>(
      module, "PoolMode",
      "An average divides by the taps in the input, in its padding too, or by all.");
  bind_enumeration<ReduceMode>(module, "ReduceMode",
                               "How elements combine. `power_sum` is the sum of |x| ** power.");
  bind_enumeration<ResampleMode>(module, "ResampleMode", "How resampling interpolates.");
  bind_modes_of_planning(module);
}

}  // namespace bindings

#include "src/lower/outline.hpp"

#include "src/core/key.hpp"
#include "src/graph/definition.hpp"

namespace keirin::detail {
namespace {

/// A shorter program seldom repeats a problem, and would only pay for the keys.
constexpr std::size_t fewest_steps_that_repeat = 8;

bool is_fixed(const Step& step) {
  return std::ranges::all_of(step.views, [](const View& view) { return view.spec.is_fixed(); });
}

/// Steps with equal keys have equal problems at any size.
std::string key_of(const Step& step, bool is_folded) {
  std::string key;
  append_bytes(key, step.origin, is_folded);
  append_key(key, step.problem);
  if (is_fixed(step)) return key;
  for (const auto& [place, spec] : step.views) {
    for (int axis = 0; axis < spec.rank(); ++axis) {
      const Size size = spec.dims[axis];
      append_key(key, size);
      if (!size.is_fixed() || size.hint() > 1) append_key(key, spec.strides[axis]);
    }
  }
  return key;
}

StepForm form_of(Step& step, bool is_folded, int piece) {
  StepForm form{.task = {std::move(step.problem), step.origin, is_folded}, .piece = piece};
  if (is_fixed(step)) return form;
  for (const View& view : step.views) form.specs.push_back(view.spec);
  return form;
}

}  // namespace

Task StepForm::at(const SizeValues& values) const {
  Task sized = task;
  if (is_fixed()) return sized;
  Problem& problem = sized.problem;
  for (int slot = 0; slot < std::ssize(specs); ++slot) {
    set_spec(problem, slot, specs[slot].at(values));
  }
  if (const auto resize = definition_of(problem.operation).resize) {
    resize(problem.operation, problem[Role::result].dims);
  }
  return sized;
}

std::size_t Outline::host_bytes() const {
  std::size_t bytes = sizeof(Outline) + std::span(steps).size_bytes() +
                      std::span(places).size_bytes() + std::span(buffers).size_bytes() +
                      std::span(ports).size_bytes();
  for (const StepForm& form : forms) bytes += host_bytes_of(form.task.problem);
  return bytes;
}

Outline outline_of(Program program, Pieces pieces) {
  Outline outline;
  outline.steps.reserve(program.steps.size());
  std::unordered_map<std::string, int> forms;
  for (Step& step : program.steps) {
    const bool is_folded = program.is_folded(step);
    const bool is_shared =
        program.steps.size() >= fewest_steps_that_repeat && (is_folded || pieces == Pieces::shared);
    const auto next = static_cast<int>(outline.forms.size());
    const int form = is_shared ? forms.emplace(key_of(step, is_folded), next).first->second : next;
    if (form == next) outline.forms.push_back(form_of(step, is_folded, outline.pieces));
    outline.steps.push_back({form, static_cast<int>(outline.places.size())});
    for (const View& view : step.views) outline.places.push_back(view.place);
    if (outline.forms[form].task.is_piece()) ++outline.pieces;
  }
  outline.buffers = std::move(program.buffers);
  outline.ports = std::move(program.ports);
  outline.sizes = std::move(program.sizes);
  return outline;
}

}  // namespace keirin::detail

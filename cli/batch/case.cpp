#include "cli/batch/case.hpp"

namespace keirin::cli {

int State::find(std::string_view name) const {
  const auto option = std::ranges::find(driver->options, name, &Option::name);
  return option == driver->options.end() ? -1 : option - driver->options.begin();
}

Case::Case(std::shared_ptr<const State> state, std::shared_ptr<const Descriptor> descriptor,
           std::size_t variant, std::size_t number)
    : state_(std::move(state)),
      descriptor_(std::move(descriptor)),
      variant_(variant),
      number_(number) {}

Descriptor Case::descriptor() const {
  Descriptor descriptor = *descriptor_;
  if (changed("mb")) {
    (descriptor.tensors.empty() ? descriptor.batch : descriptor.tensors[0][0]) = integer("mb");
  }
  return descriptor;
}

std::size_t Case::choice(std::size_t option) const {
  const auto& lists = state_->lists;
  if (lists[option]->size() == 1) return 0;
  std::size_t period = 1;
  for (std::size_t inner = option + 1; inner < lists.size(); ++inner) {
    period *= lists[inner]->size();
  }
  return variant_ / period % lists[option]->size();
}

const std::string& Case::operator[](std::string_view name) const {
  static const std::string absent;
  const int option = state_->find(name);
  return option < 0 ? absent : (*state_->lists[option])[choice(option)];
}

std::string Case::field(std::string_view name, std::size_t position) const {
  const Words fields = split((*this)[name], ':');
  return position < fields.size() ? fields[position] : "";
}

bool Case::changed(std::string_view name) const {
  const int option = state_->find(name);
  return option >= 0 && (*this)[name] != driver().options[option].initial;
}

bool Case::mode_is(std::string_view modes) const {
  return modes.find((*this)["mode"]) != std::string_view::npos;
}

bool Case::redundant() const {
  return std::ranges::any_of(driver().options, [&](const Option& option) {
    return option.collapses && !changed(option.only_with) && choice(state_->find(option.name)) > 0;
  });
}

std::string Case::spell(Option::Scope scope, bool for_a_shell) const {
  const bool in_full = flag("canonical");
  std::string text;
  for (std::size_t i = 0; i < state_->lists.size(); ++i) {
    const Option& option = driver().options[i];
    if (option.scope != scope || option.shown == Shown::never) continue;
    const std::string& value = (*state_->lists[i])[choice(i)];
    const bool wanted = value != option.initial || option.shown == Shown::always || in_full;
    const bool meaningful = option.only_with.empty() || changed(option.only_with);
    // A listed reproducer is there to be run, not to be listed again.
    const bool listing = option.name == "mode" && value == "L";
    const bool refused = mode_sets((*this)["mode"], option.name);
    if (wanted && meaningful && !listing && !refused && !value.empty()) {
      text += "--" + option.name + "=" + (for_a_shell ? shell_quoted(value) : value) + " ";
    }
  }
  return text;
}

std::string Case::spell_descriptor() const {
  return cli::spell_descriptor(descriptor(), driver().form, flag("canonical"));
}

std::string Case::spell_problem() const {
  return spell(Option::Scope::driver) + spell(Option::Scope::attribute) + spell_descriptor();
}

std::string Case::reproducer(std::string_view tag) const {
  const auto options = [&](Option::Scope scope) { return spell(scope, true); };
  const std::string filter =
      tag.empty() ? options(Option::Scope::single) : "--impl=" + shell_quoted(tag) + " ";
  return options(Option::Scope::global) + "--" + driver().name + " " + filter +
         options(Option::Scope::driver) + options(Option::Scope::attribute) +
         shell_quoted(spell_descriptor());
}

}  // namespace keirin::cli

// A Case: one descriptor, with one value for each of its driver's options.
#pragma once

#include <memory>

#include "cli/batch/descriptor.hpp"
#include "cli/batch/options.hpp"

namespace keirin::cli {

class Translator;

/// One of benchdnn's drivers: its syntax, and its translation to a graph.
struct Driver {
  std::string name;
  Options options;
  DescriptorForm form;
  std::string csv_columns;  ///< The settings that `--perf-template=csv` reports.
  void (*translate)(Translator&);
};

/// The values of all of a driver's options at one point of a run, in the order of the options.
struct State {
  const Driver* driver = nullptr;
  std::vector<std::shared_ptr<const Words>> lists = {};  ///< Shared with the states before it.

  /// The position of the option, or -1.
  int find(std::string_view name) const;
};

/// Cheap to copy: the cases of one token share its state and its descriptor.
class Case {
 public:
  /// `variant` counts through the product of the state's lists, the last one fastest.
  Case(std::shared_ptr<const State> state, std::shared_ptr<const Descriptor> descriptor,
       std::size_t variant, std::size_t number);

  const Driver& driver() const { return *state_->driver; }
  std::size_t number() const { return number_; }
  /// With --mb applied.
  Descriptor descriptor() const;

  /// An option's value, which is empty if the driver lacks the option.
  const std::string& operator[](std::string_view name) const;
  /// One of the value's fields, which colons separate. Empty if it has no such field.
  std::string field(std::string_view name, std::size_t position) const;
  bool flag(std::string_view name) const { return (*this)[name] == "true"; }
  std::int64_t integer(std::string_view name) const { return std::stoll((*this)[name]); }
  double real(std::string_view name) const { return read_real((*this)[name]); }
  bool changed(std::string_view name) const;   ///< From its initial value.
  bool mode_is(std::string_view modes) const;  ///< One of these letters.
  /// Whether it differs from an earlier variant only in an option that has no meaning.
  bool redundant() const;

  /// The options of one scope, each with a space after it.
  std::string spell(Option::Scope scope, bool for_a_shell = false) const;
  std::string spell_descriptor() const;
  /// The options and the descriptor, without the global options, the driver and the filters.
  std::string spell_problem() const;
  /// Arguments that run this case again, from a shell or a batch file, on the candidate with this
  /// tag if one is given.
  std::string reproducer(std::string_view tag = {}) const;

 private:
  std::size_t choice(std::size_t option) const;

  std::shared_ptr<const State> state_;
  std::shared_ptr<const Descriptor> descriptor_;
  std::size_t variant_;
  std::size_t number_;
};

}  // namespace keirin::cli

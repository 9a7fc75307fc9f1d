#include "python/options.hpp"

#include "python/gil.hpp"
#include "python/plan.hpp"

namespace bindings {
namespace {

/// Reads keywords one by one, and then refuses those that nobody asked for.
class KeywordReader {
 public:
  explicit KeywordReader(nb::dict keywords) : keywords_(std::move(keywords)) {}

  template <class Value>
  Value read(const char* name, const char* expected) {
    known_.append(name);
    Value value = {};
    if (keywords_.contains(name) && !nb::try_cast(keywords_[name], value)) {
      refuse(nb::str("the option {} needs {}, got {!r}")
                 .format(name, expected, keywords_[name])
                 .c_str());
    }
    return value;
  }

  void refuse_the_rest() const {
    for (const nb::handle name : keywords_.keys()) {
      if (nb::cast<bool>(known_.attr("__contains__")(name))) continue;
      refuse(nb::str("unknown option {!r}; the options are {}")
                 .format(name, nb::str(", ").attr("join")(known_))
                 .c_str());
    }
  }

 private:
  nb::dict keywords_;
  nb::list known_;
};

}  // namespace

Effort effort_from(const EffortOrName& effort) {
  const auto* const name = std::get_if<std::string>(&effort);
  if (name == nullptr) return std::get<Effort>(effort);
  if (const auto named = keirin::detail::listed_value<Effort>(*name)) return *named;
  refuse("unknown effort \"" + *name + "\"; choose from heuristic, measure, exhaustive");
}

Tuning interruptible(Tuning tuning) {
  tuning.progress = [report = std::move(tuning.progress)](const Progress& progress) {
    const HeldGil held;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      return !interruption && (!report || report(progress));
    } catch (...) {
      interruption = std::current_exception();
      return false;
    }
  };
  return tuning;
}

PlanOptions plan_options_from(const nb::dict& keywords) {
  KeywordReader reader(keywords);
  PlanOptions options = {
      .filter = reader.read<OwningFilter>("filter", "a Filter").filter,
      .numerics = reader.read<Numerics>("numerics", "a Numerics"),
      .threads = reader.read<int>("threads", "an int"),
      .effort = effort_from(reader.read<EffortOrName>("effort", "an Effort or its name")),
      .tuning = interruptible(reader.read<OwningTuning>("tuning", "a Tuning").tuning),
      .pin = reader.read<std::vector<std::string>>("pin", "a sequence of tags")};
  if (const auto* hint = reader.read<const PlanWithPorts*>("hint", "a Plan")) {
    options.hint = hint->plan();
  }
  reader.refuse_the_rest();
  return options;
}

}  // namespace bindings

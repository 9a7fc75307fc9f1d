// Candidate, the filters that choose among candidates, and the account of a choice.
#include "python/callback.hpp"
#include "python/engine.hpp"
#include "python/options.hpp"

namespace bindings {
namespace {

using Tags = std::vector<std::string>;

void create_filter(OwningFilter* self, const Tags& keep, const Tags& skip, const Tags& deny,
                   const std::vector<Note>& exclude, const std::vector<Note>& allow,
                   std::optional<std::size_t> workspace_limit,
                   const std::optional<Callable<bool(const Candidate&)>>& predicate, int skip_first,
                   std::optional<int> limit) {
  const nb::object callable = predicate ? nb::object(*predicate) : nb::object();
  const Filter filter{.keep = keep,
                      .skip = skip,
                      .deny = deny,
                      .exclude = exclude,
                      .allow = allow,
                      .workspace_limit = workspace_limit.value_or(Filter{}.workspace_limit),
                      .predicate = borrowed_callback<bool, const Candidate&>(callable),
                      .skip_first = skip_first,
                      .limit = limit.value_or(Filter{}.limit)};
  new (self) OwningFilter{filter, callable};
}

nb::tuple reduce_filter(const OwningFilter& self) {
  const Filter& filter = self.filter;
  return reduction(nb::type<OwningFilter>(), "keep"_a = filter.keep, "skip"_a = filter.skip,
                   "deny"_a = filter.deny, "exclude"_a = filter.exclude, "allow"_a = filter.allow,
                   "workspace_limit"_a = filter.workspace_limit,
                   "predicate"_a = self.predicate ? self.predicate : nb::none(),
                   "skip_first"_a = filter.skip_first, "limit"_a = filter.limit);
}

std::vector<std::pair<std::string, std::string>> refusals_of(const Explanation::Step& step) {
  std::vector<std::pair<std::string, std::string>> pairs;
  pairs.reserve(step.refusals.size());
  for (const auto& [engine, reason] : step.refusals) pairs.emplace_back(engine, reason);
  return pairs;
}

void bind_explanation(nb::module_& module) {
  using Ranked = Explanation::Ranked;
  using Step = Explanation::Step;
  nb::class_<Explanation> explanation(module, "Explanation",
                                      "Why each step got its candidate. It prints as a report.");
  nb::class_<Ranked>(explanation, "Ranked", "A candidate in its place.")
      .def_ro("candidate", &Ranked::candidate)
      .def_ro("rule", &Ranked::rule, "The condition that gave it its priority.")
      .def_ro("chosen", &Ranked::chosen);
  nb::class_<Step>(explanation, "Step", "The choice for one problem.")
      .def_ro("problem", &Step::problem)
      .def_ro("layout_copy", &Step::layout_copy)
      .def_ro("ranking", &Step::ranking)
      .def_prop_ro("refusals", &refusals_of, "Each engine or tag that was not used, with why.")
      .def_ro("race", &Step::race, "The one that the choice went by, if any.")
      .def_ro("race_is_stored", &Step::race_is_stored, "Whether it was run earlier.")
      .def_ro("threads", &Step::threads);
  explanation.def_ro("steps", &Explanation::steps).def("__str__", &text_of<Explanation>);
}

}  // namespace

void bind_candidate(nb::module_& module) {
  nb::class_<Candidate>(module, "Candidate", "An engine with one knob setting, for one problem.")
      .def_prop_ro("tag", &Candidate::tag, "Stable, as in cpu.conv.winograd[tile=4].")
      .def_prop_ro("engine", [](const Candidate& self) { return engine_behind(self.engine()); })
      .def_prop_ro("problem", &Candidate::problem)
      .def_prop_ro("piece", &Candidate::piece, "Which piece of the graph, counted from 0.")
      .def_prop_ro("priority", &Candidate::priority)
      .def_prop_ro("notes", &Candidate::notes)
      .def_prop_ro("workspace_bytes", &Candidate::workspace_bytes)
      .def("__repr__", [](const Candidate& self) { return "<Candidate " + self.tag() + ">"; });
  nb::class_<OwningFilter>(module, "Filter", "Narrows the candidates for each piece of a graph.",
                           collectable<OwningFilter, &OwningFilter::predicate>())
      .def("__init__", &create_filter, nb::kw_only(), "keep"_a = nb::tuple(),
           "skip"_a = nb::tuple(), "deny"_a = nb::tuple(), "exclude"_a = nb::tuple(),
           "allow"_a = nb::tuple(), "workspace_limit"_a = nb::none(), "predicate"_a = nb::none(),
           "skip_first"_a = 0, "limit"_a = nb::none(),
           "A tag must contain one of `keep`, if any, and none of `skip`, and not be in `deny`.\n\n"
           "The notes drops_nan and saturates are excluded unless they are in `allow`.\n"
           "A plan made with a predicate is not cached.")
      .def("__reduce__", &reduce_filter);
  bind_explanation(module);
}

}  // namespace bindings

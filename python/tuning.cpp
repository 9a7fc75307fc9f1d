// How to race, what a race finds, and the Store that keeps it.
#include <nanobind/stl/filesystem.h>

#include "python/callback.hpp"
#include "python/options.hpp"

namespace bindings {
namespace {

/// Python's Progress, which may be kept after the call.
struct OwnedProgress {
  Problem problem;
  int piece;
  int pieces;
  int round;
  std::string tag;
};

using Report = Callable<std::optional<bool>(OwnedProgress)>;

void create_tuning(OwningTuning* self, std::optional<double> deadline, std::size_t memory_limit,
                   bool cold_cache, const std::optional<Report>& report) {
  new (self) OwningTuning{{deadline.value_or(Tuning{}.deadline), memory_limit, cold_cache}};
  if (!report) return;
  self->progress = *report;
  const auto call = borrowed_callback<std::optional<bool>, OwnedProgress>(*report);
  self->tuning.progress = [call](const Progress& now) {
    return call({now.problem, now.piece, now.pieces, now.round, std::string(now.tag)})
        .value_or(true);
  };
}

nb::tuple reduce_tuning(const OwningTuning& self) {
  return reduction(nb::type<OwningTuning>(), "deadline"_a = self.tuning.deadline,
                   "memory_limit"_a = self.tuning.memory_limit,
                   "cold_cache"_a = self.tuning.cold_cache,
                   "progress"_a = self.progress ? self.progress : nb::none());
}

void bind_races(nb::module_& module) {
  nb::class_<Measurement>(module, "Measurement", "How one candidate did in a race.")
      .def_ro("tag", &Measurement::tag)
      .def_ro("version", &Measurement::version, "Of its engine.")
      .def_ro("threads", &Measurement::threads)
      .def_ro("verdict", &Measurement::verdict)
      .def_ro("seconds", &Measurement::seconds, "Of a run in its best round. 0 if it has none.")
      .def_ro("spread", &Measurement::spread, "How far its lower quartile lies above, as a share.")
      .def_ro("workspace_bytes", &Measurement::workspace_bytes)
      .def_ro("reason", &Measurement::reason, "Why it was disqualified or skipped.");
  nb::class_<Race>(module, "Race", "Candidates for one problem, timed against each other.")
      .def_ro("problem", &Race::problem, "As text, which `Problem.parse` reads.")
      .def_ro("device", &Race::device)
      .def_ro("threads", &Race::threads)
      .def_ro("cold_cache", &Race::cold_cache)
      .def_ro("time", &Race::time, "When it was run, in seconds since 1970.")
      .def_ro("measurements", &Race::measurements, "In the heuristic's order.");
}

void bind_store(nb::module_& module) {
  nb::class_<Store>(module, "Store", "A file of races, which many processes may use at once.")
      .def(nb::init<const std::filesystem::path&, bool>(), "path"_a, "read_only"_a = false,
           "A missing file is an empty store, and only `merge` creates one.")
      .def_static("default_path", &Store::default_path,
                  "KEIRIN_STORE if that is set, else a file in the user's cache folder.")
      .def("races", &Store::races, Unlocked(), "All of them.")
      .def(
          "merge", [](Store& self, const std::vector<Race>& races) { return self.merge(races); },
          "races"_a, Unlocked(), "Adds all or none, and returns how many were news.")
      .def(
          "prune",
          [](Store& self, const Callable<bool(const Race&)>& is_unwanted) {
            const auto predicate = borrowed_callback<bool, const Race&>(is_unwanted);
            return without_gil([&] { return self.prune(predicate); });
          },
          "is_unwanted"_a, "Returns how many it removed.");
}

}  // namespace

void bind_tuning(nb::module_& module) {
  nb::class_<OwnedProgress>(module, "Progress", "Where a race stands.")
      .def_ro("problem", &OwnedProgress::problem)
      .def_ro("piece", &OwnedProgress::piece, "Counted from 0.")
      .def_ro("pieces", &OwnedProgress::pieces)
      .def_ro("round", &OwnedProgress::round, "Candidates are built in round 0, and then timed.")
      .def_ro("tag", &OwnedProgress::tag, "Of the candidate that is next.");
  nb::class_<OwningTuning>(module, "Tuning", "How to race. The limits hold for a whole plan.",
                           collectable<OwningTuning, &OwningTuning::progress>())
      .def("__init__", &create_tuning, nb::kw_only(), "deadline"_a = nb::none(),
           "memory_limit"_a = Tuning{}.memory_limit, "cold_cache"_a = false,
           "progress"_a = nb::none(),
           "After `deadline` seconds, or when `progress` returns False, the race under way ends\n"
           "with its best so far, and no other starts.")
      .def("__reduce__", &reduce_tuning);
  bind_races(module);
  bind_store(module);
}

}  // namespace bindings

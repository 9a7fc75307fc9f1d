// A setup in the library's rig, and the checks of --mode=C and --mode=B.
#pragma once

#include "cli/check/setup.hpp"
#include "cli/time/stopwatch.hpp"

namespace keirin::cli {

/// How much of a large output to compare, as the reference engine's work in multiply-adds.
struct Coverage {
  double whole;    ///< An output that costs no more is compared in full.
  double sampled;  ///< What to spend on any other.
};

/// The reference engine does a multiply-add in under half a nanosecond, so these take some 15 ms
/// and 2 ms.
inline constexpr Coverage usual_coverage = {.whole = 0x1p25, .sampled = 0x1p22};

bool has_note(const Plan& plan, Note note);

/// The fills of a setup's inputs. Those that a forward pass saves come from a run of `forward`, the
/// plan of `setup.forward`.
std::map<Uid, Fill> fills_of(const Runtime& runtime, const Setup& setup,
                             const std::optional<Plan>& forward);

/// Compares with the reference engine, by benchdnn's rules.
Findings check(Rig& rig, const Setup& setup, const Coverage& coverage, Phases& phases);
/// Runs twice on the initial contents, and compares the bits.
Findings check_repeatable(Rig& rig);

}  // namespace keirin::cli

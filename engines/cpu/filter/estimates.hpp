// How long a path takes, for choosing among them and for sharing it out. The constants are those
// that lose least by a wrong choice on random pools and resamplings, with AVX2 and with AVX-512 on
// Zen 5.
#pragma once

#include "engines/cpu/filter/path.hpp"

namespace keirin::engines::filter {

/// How many times a sweep along this axis sets up its taps for one line.
double runs_of(const AxisFilter& filter);

/// Whether van Herk's method is faster along this axis than folding each window.
bool sliding_pays(const AxisFilter& filter, const Path& path, std::int64_t channels);

/// How many permutations gathering takes for one vector of so many outputs.
double permutations_of(const AxisFilter& filter, double outputs);

/// How long the path takes on one core.
double cycles_of(const Path& path, const FilterWork& work, const Problem& problem);

}  // namespace keirin::engines::filter

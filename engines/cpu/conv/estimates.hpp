// How long the algorithms of convolution take, for choosing among them. An estimate is in cycles,
// for one group on one core.
//
// The constants here and in the algorithms' own estimates are a least-squares fit to the times of
// random layers, with AVX2 and with AVX-512 on Zen 5. Those for fetching weights are from Zen 3.
// kn2row's cycles for a tap and for a pixel are not fitted, but set from a few timings.
#pragma once

#include "engines/cpu/conv/convolution.hpp"

namespace keirin::engines {

/// The cycles of one group's product. It cannot run faster than its weights arrive, which binds
/// with few rows. They arrive sooner if those of all `groups` fit in the cache.
double product_cycles(const Request& request, std::int64_t groups, double rows, double depth,
                      std::int64_t columns);

double direct_cycles(const Request& request, const ConvShape& shape);

}  // namespace keirin::engines

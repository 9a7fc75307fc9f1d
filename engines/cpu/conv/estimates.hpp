// How long the algorithms of convolution take, for choosing among them. An estimate is in cycles,
// for one group on one core.
//
// The constants here and in the algorithms' own estimates are those that lose least by a wrong
// choice on random layers, with AVX2 and with AVX-512 on Zen 5. `keirin bench --mode=P
// --all-candidates` gives the times. The constants for fetching weights are from Zen 3.
#pragma once

#include "engines/cpu/conv/convolution.hpp"

namespace keirin::engines {

/// How many vectors hold so many channels.
double vectors_for(const Request& request, std::int64_t channels);

/// The cycles of a product whose factors are in a near cache.
double multiplying_cycles(const Request& request, double rows, double depth, std::int64_t columns);

/// The cycles of one group's product. It cannot run faster than its weights arrive, which binds
/// with few rows. They arrive sooner if those of all `groups` fit in the cache.
double product_cycles(const Request& request, std::int64_t groups, double rows, double depth,
                      std::int64_t columns);

double direct_cycles(const Request& request, const ConvShape& shape);

}  // namespace keirin::engines

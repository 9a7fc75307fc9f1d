// Races as JSON, for people to read and for stores to exchange.
#pragma once

#include <keirin/tuning.hpp>
#include <nlohmann/json_fwd.hpp>

namespace keirin::cli {

nlohmann::ordered_json json_of(const Race& race);
std::string json_of(const std::vector<Race>& races);
/// Throws a UsageError that tells where the mistake is.
std::vector<Race> read_races(std::string_view json);

}  // namespace keirin::cli

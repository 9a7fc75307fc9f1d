#include "cli/report/races.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/batch/words.hpp"

namespace keirin::cli {
namespace {

/// For reading: it finds a key, among however many, without going through them all.
using Json = nlohmann::json;

constexpr int format_version = 1;
constexpr int max_nesting = 16;
/// Some 3,000 years on. A later one is in milliseconds, and no new race would ever replace it.
constexpr std::int64_t latest_time = 100'000'000'000;

/// The fields of one JSON object. nlohmann would turn -1 or 2.5 into any kind of number.
class Fields {
 public:
  Fields(const Json& object, std::string place) : object_(object), place_(std::move(place)) {}

  std::string text(const char* name) const { return get(name, "text", &Json::is_string); }
  std::string word(const char* name) const {
    if (text(name).empty()) reject(name, "text that is not empty");
    return text(name);
  }
  bool flag(const char* name) const { return get(name, "true or false", &Json::is_boolean); }
  const Json& list(const char* name) const { return get(name, "a list", &Json::is_array); }

  double amount(const char* name) const {
    const char* const kind = "a number from 0 up";
    const double value = get(name, kind, &Json::is_number);
    if (value < 0) reject(name, kind);
    return value;
  }

  template <class Integer>
  Integer whole(const char* name, Integer least = 0) const {
    const std::string kind = fmt::format("a whole number from {} up", least);
    const double value = get(name, kind, &Json::is_number);
    const bool fits = value >= least && value < double(std::numeric_limits<Integer>::max());
    if (!fits || value != std::floor(value)) reject(name, kind);
    return static_cast<Integer>(value);
  }

  [[noreturn]] void reject(const char* name, std::string_view kind) const {
    fail("{}{} must be {}, but is {:.60}", place_, name, kind,
         object_.contains(name) ? object_[name].dump() : "missing");
  }

 private:
  const Json& get(const char* name, std::string_view kind, bool (Json::*is_of_kind)() const) const {
    if (!object_.contains(name) || !(object_[name].*is_of_kind)()) reject(name, kind);
    return object_[name];
  }

  const Json& object_;
  std::string place_;
};

Measurement read_measurement(const Fields& fields) {
  const std::optional<Verdict> verdict = verdict_named(fields.text("verdict"));
  if (!verdict) fields.reject("verdict", "won, lost, dropped, disqualified or skipped");
  return {fields.word("tag"),
          fields.text("version"),
          fields.whole("threads", 1),
          *verdict,
          fields.amount("seconds"),
          fields.amount("spread"),
          fields.whole<std::size_t>("workspace_bytes"),
          fields.text("reason")};
}

Race read_race(const Json& object, const std::string& place) {
  const Fields fields(object, place);
  Race race{fields.word("problem"), fields.word("device"), fields.whole("threads", 1),
            fields.flag("cold_cache"), fields.whole<std::int64_t>("time")};
  for (const Json& each : fields.list("measurements")) {
    race.measurements.push_back(read_measurement(
        {each, fmt::format("{}measurements[{}].", place, race.measurements.size())}));
  }
  if (race.time > latest_time) fields.reject("time", "in seconds since 1970");
  if (race.measurements.empty()) fields.reject("measurements", "a list of one or more");
  return race;
}

/// A pass that keeps nothing. Printing a value that is nested very deep would overflow the stack.
void check_nesting(std::string_view json) {
  std::ignore = Json::parse(json, [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > max_nesting) fail("it nests more than {} deep", max_nesting);
    return false;
  });
}

}  // namespace

nlohmann::ordered_json json_of(const Race& race) {
  auto measurements = nlohmann::ordered_json::array();
  for (const Measurement& each : race.measurements) {
    measurements.push_back({{"tag", each.tag},
                            {"version", each.version},
                            {"threads", each.threads},
                            {"verdict", name_of(each.verdict)},
                            {"seconds", each.seconds},
                            {"spread", each.spread},
                            {"workspace_bytes", each.workspace_bytes},
                            {"reason", each.reason}});
  }
  return {{"problem", race.problem},       {"device", race.device}, {"threads", race.threads},
          {"cold_cache", race.cold_cache}, {"time", race.time},     {"measurements", measurements}};
}

std::string json_of(const std::vector<Race>& races) {
  using Ordered = nlohmann::ordered_json;
  Ordered document = {{"format", format_version}, {"races", Ordered::array()}};
  for (const Race& race : races) document["races"].push_back(json_of(race));
  return document.dump(2, ' ', false, Json::error_handler_t::replace);
}

std::vector<Race> read_races(std::string_view json) try {
  check_nesting(json);
  const Json document = Json::parse(json);
  const Fields fields(document, "");
  if (fields.whole<int>("format") != format_version) {
    fields.reject("format", fmt::format("{} for this Keirin", format_version));
  }
  std::vector<Race> races;
  for (const Json& each : fields.list("races")) {
    races.push_back(read_race(each, fmt::format("races[{}].", races.size())));
  }
  return races;
} catch (const Json::exception& error) {
  fail("not the UTF-8 JSON that keirin store export writes: {}", error.what());
}

}  // namespace keirin::cli

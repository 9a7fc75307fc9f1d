#include "frontends/onnxruntime/options.hpp"

#include <fmt/ranges.h>

#include <charconv>
#include <keirin/engine.hpp>
#include <sstream>

#include "frontends/onnx/errors.hpp"
#include "frontends/onnxruntime/kernel.hpp"

namespace keirin::detail::onnxruntime {
namespace {

/// The host puts the provider's name, in small letters, before each of its options.
constexpr std::string_view prefix = "ep.keirinexecutionprovider.";

struct Setting {
  std::string_view name;
  std::string_view value;

  [[noreturn]] void refuse(std::string_view expected) const {
    onnx::fail("Keirin's option {} must be {}, got \"{}\"", name, expected, value);
  }

  template <class Enum>
  void read(Enum& option) const {
    const std::optional found = listed_value<Enum>(value);
    if (!found) refuse(fmt::format("one of {}", fmt::join(Listing<Enum>::names, ", ")));
    option = *found;
  }
  void read(bool& option) const {
    option = value == "1" || value == "true" || value == "True";
    if (!option && value != "0" && value != "false" && value != "False") refuse("0 or 1");
  }
  void read(std::vector<std::string>& option) const {
    std::istringstream parts{std::string(value)};
    for (std::string part; std::getline(parts, part, ',');) {
      if (!part.empty()) option.push_back(part);  // An empty one is part of every tag.
    }
  }
  void read(int& option) const {
    const auto [stop, error] = std::from_chars(value.data(), value.data() + value.size(), option);
    if (error != std::errc() || stop != value.data() + value.size() || option < 0)
      refuse("a count");
  }
};

void apply(const Setting& setting, RuntimeOptions& runtime, PlanOptions& plan) {
  const auto [name, value] = setting;
  if (name == "threads") return setting.read(runtime.threads);
  if (name == "effort") return setting.read(plan.effort);
  if (name == "skip") return setting.read(plan.filter.skip);
  if (name == "math") return setting.read(plan.numerics.math);
  if (name == "accumulation") return setting.read(plan.numerics.accumulation);
  if (name == "deterministic") return setting.read(plan.numerics.deterministic);
  if (name == "byte_activations") return setting.read(plan.numerics.byte_activations);
  if (name != "store") {
    onnx::fail(
        "Keirin has no option \"{}\"; it has threads, effort, store, skip, math, accumulation, "
        "deterministic and byte_activations",
        name);
  }
  runtime.store = value == "none" ? "" : value;
}

}  // namespace

Options options_in(const OrtSessionOptions* session, const OrtLogger* logger) {
  const std::unique_ptr<OrtKeyValuePairs, void (*)(OrtKeyValuePairs*)> entries(
      ask(api().GetSessionOptionsConfigEntries, session), api().ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  std::size_t count = 0;
  api().GetKeyValuePairs(entries.get(), &keys, &values, &count);

  Options options;
  RuntimeOptions runtime = {.device = cpu()};
  for (std::size_t index = 0; index < count; ++index) {
    const std::string_view key = keys[index];
    const std::string_view value = values[index];
    if (key == "session.disable_cpu_ep_fallback") options.claims_all = value == "1";
    if (key.starts_with(prefix))
      apply({key.substr(prefix.size()), value}, runtime, options.model.plan);
  }
  runtime.pool = threads_of_the_session(runtime.threads > 0 ? std::exchange(runtime.threads, 0)
                                                            : runtime.device->facts().cores);
  runtime.log = [logger](LogLevel level, std::string_view line) {
    log(logger, level == LogLevel::warning ? ORT_LOGGING_LEVEL_WARNING : ORT_LOGGING_LEVEL_VERBOSE,
        line);
  };
  options.model.runtime.emplace(std::move(runtime));
  return options;
}

}  // namespace keirin::detail::onnxruntime

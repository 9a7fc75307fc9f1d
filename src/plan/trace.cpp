// A Profile in Chrome's trace event format: a complete event for each step, back to back.
#include <keirin/plan.hpp>
#include <nlohmann/json.hpp>

#include "src/select/summary.hpp"

namespace keirin {

std::string Profile::chrome_trace() const {
  using nlohmann::json;
  json events = json::array();
  double start = 0;
  for (std::size_t index = 0; index < steps.size(); ++index) {
    const PlanStep& step = steps[index];
    const double microseconds = seconds.at(index) * 1e6;
    events.push_back({{"name", detail::step_text(step.problem, step.layout_copy)},
                      {"cat", name_of(step.problem.kind())},
                      {"ph", "X"},
                      {"ts", start},
                      {"dur", microseconds},
                      {"pid", 0},
                      {"tid", 0},
                      {"args",
                       {{"step", index + 1},
                        {"candidate", step.tag},
                        {"threads", step.threads},
                        {"problem", step.problem.text()}}}});
    start += microseconds;
  }
  return json{{"traceEvents", events}}.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace keirin

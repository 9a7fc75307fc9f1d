#include "cli/check/checks.hpp"

#include <fmt/format.h>

#include <cmath>

namespace keirin::cli {
namespace {

/// In multiply-adds of the reference engine: what it takes to read an input's element, and to
/// produce and compare an output's.
constexpr double cost_of_an_input = 64;
constexpr double cost_of_an_output = 256;
/// Enough for the corners and for the ends of the edges, however long the sums.
constexpr double smallest_sample = 256;
/// Winograd's transforms magnify f32's rounding about this much. That counts where a post-op hides
/// the size of the output.
constexpr double winograd_growth = 16;

std::int64_t sample_size(double elements, double terms, double inputs, const Coverage& coverage) {
  const double cost = elements * (terms + cost_of_an_output) + inputs * cost_of_an_input;
  if (cost <= coverage.whole) return elements;
  return std::max(elements * coverage.sampled / cost, smallest_sample);
}

/// benchdnn's format does not say what NaN becomes as an integer. And beyond f32's range, the
/// arithmetic itself overflows.
bool is_unspecified(Type type, double got, const Expected& expected, double allowance) {
  if (std::isnan(expected.value)) return is_integer(type);
  const double size = std::abs(expected.value);
  if (type == f64 || size + allowance <= highest_of(f32) || got * expected.value <= 0) return false;
  std::uint64_t least = 0;
  write_element(type, &least, 0, std::min(size - allowance, highest_of(f32)));
  return std::abs(got) >= read_element(type, &least, 0);
}

/// The comparison would give padding the allowance of data, and may sample it.
void check_padding(const Rig& rig, const Setup::Output& output, Findings& findings) {
  const TensorSpec& spec = rig.plan().spec(output.uid);
  const std::vector<std::byte> data = rig.contents(output.uid);
  for (std::int64_t position = 0; position < spec.elements(); ++position) {
    if (read_element(spec.type, data.data(), position) == 0 || !output.is_padding(position))
      continue;
    findings.add_fault(fmt::format("the padding of {} is not zero, at {}", output.name, position));
  }
}

}  // namespace

bool has_note(const Plan& plan, Note note) { return std::ranges::count(notes_of(plan), note) > 0; }

std::map<Uid, Fill> fills_of(const Runtime& runtime, const Setup& setup,
                             const std::optional<Plan>& forward) {
  std::map<Uid, Fill> fills;
  std::optional<Rig> rig;
  for (const Setup::Input& input : setup.inputs) {
    fills[input.uid] = input.fill;
    if (!input.is_saved()) continue;
    if (!rig) {
      rig.emplace(runtime, setup.forward->graph, *forward, fills_of(runtime, *setup.forward, {}));
      rig->run();
    }
    const Uid saved =
        std::ranges::find(setup.forward->outputs, input.name, &Setup::Output::name)->uid;
    fills[input.uid].at = [spec = forward->spec(saved),
                           data = rig->contents(saved)](std::int64_t position) {
      return read_element(spec.type, data.data(), spec.offset_of(position));
    };
  }
  return fills;
}

Findings check(Rig& rig, const Setup& setup, const Coverage& coverage, Phases& phases) {
  const Plan& plan = rig.plan();
  double input_elements = setup.constant_elements;
  for (const PlanPort& input : plan.inputs()) input_elements += input.spec.elements();
  std::map<Uid, Strictness> by_output;
  for (const Setup::Output& output : setup.outputs) {
    Strictness& strictness = by_output[output.uid] = output.strictness;
    strictness.most_elements =
        sample_size(plan.spec(output.uid).elements(), output.terms, input_elements, coverage);
    strictness.excuses = is_unspecified;
    if (!has_note(plan, Note::winograd)) continue;
    strictness.of_largest = std::max(strictness.of_largest, winograd_error);
    strictness.of_tolerance = winograd_growth;
    strictness.of_norm = winograd_error;
  }
  Findings findings = timed(phases.compare, [&] { return rig.check(by_output); });
  for (const Setup::Output& output : setup.outputs) {
    if (output.is_padding) check_padding(rig, output, findings);
  }
  phases.execute += findings.run_seconds;
  phases.reference += findings.reference_seconds;
  phases.compare -= findings.run_seconds + findings.reference_seconds;
  return findings;
}

Findings check_repeatable(Rig& rig) {
  std::map<Uid, std::vector<std::byte>> first;
  Findings findings;
  for (int pass = 0; pass < 2; ++pass) {
    rig.reset();
    rig.run();
    for (const PlanPort& output : rig.plan().outputs()) {
      const std::vector<std::byte> bytes = rig.contents(output.uid);
      if (first.try_emplace(output.uid, bytes).first->second == bytes) continue;
      findings.add_fault("two runs gave different bits in " + output.name);
    }
  }
  findings.compared = std::ssize(first);
  return findings;
}

}  // namespace keirin::cli

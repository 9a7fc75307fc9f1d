#include "cli/check/rig.hpp"

#include <fmt/format.h>

namespace keirin::cli {
namespace {

/// In multiply-adds of the reference engine: what it takes to read an input's element, and to
/// produce and compare an output's.
constexpr double cost_of_an_input = 64;
constexpr double cost_of_an_output = 256;
/// Enough for the corners and for the ends of the edges, however long the sums.
constexpr double smallest_sample = 256;

/// Winograd's transforms are not exact. benchdnn allows this share of the output's size.
constexpr double winograd_error = 2e-5;
/// For when a post-op hides that size: the transforms magnify f32's rounding about this much.
constexpr double winograd_growth = 16;

std::byte poison_for(Type type) { return is_integer(type) ? Buffer::odd_byte : Buffer::nan_byte; }

std::string label_of(std::string name) {
  for (char& letter : name) letter = std::toupper(static_cast<unsigned char>(letter));
  return name;
}

Strictness strictness_under(const Plan& plan, Strictness strictness) {
  for (const PlanStep& step : plan.steps()) {
    if (std::ranges::count(step.notes, Note::winograd) == 0) continue;
    strictness.of_largest = std::max(strictness.of_largest, winograd_error);
    strictness.of_tolerance = winograd_growth;
    strictness.of_norm = winograd_error;
  }
  return strictness;
}

std::int64_t sample_size(double elements, double terms, double inputs, const Coverage& coverage) {
  const double cost = elements * (terms + cost_of_an_output) + inputs * cost_of_an_input;
  if (cost <= coverage.whole) return elements;
  return std::max(elements * coverage.sampled / cost, smallest_sample);
}

}  // namespace

Rig::Rig(Device& device, const Setup& setup, Plan plan, int threads, Rig* forward)
    : device_(&device), setup_(&setup), plan_(std::move(plan)), options_{.threads = threads} {
  for (const Setup::Input& input : setup.inputs) {
    const bool written = std::ranges::count(setup.outputs, input.uid, &Setup::Output::alias) > 0;
    buffers_[input.uid] = std::make_shared<Buffer>(device, plan_.spec(input.uid),
                                                   written ? Buffer::odd_byte : Buffer::nan_byte);
    buffer(input.uid).fill(input.is_saved() ? forward->saved(input.name) : input.fill, input.name);
  }
  for (const Setup::Output& output : setup.outputs) {
    const TensorSpec& spec = plan_.spec(output.uid);
    buffers_[output.uid] = output.alias ? buffers_.at(*output.alias)
                                        : std::make_shared<Buffer>(device, spec, Buffer::odd_byte);
    if (!output.alias) buffer(output.uid).poison(poison_for(spec.type));
  }
  bind();
  make_workspace();
  reset();
}

Rig Rig::with_plan(Plan plan) const {
  Rig rig = *this;
  rig.plan_ = std::move(plan);
  rig.make_workspace();
  return rig;
}

void Rig::share_activations(const Rig& other) {
  for (std::size_t i = 0; i < setup_->inputs.size(); ++i) {
    if (setup_->inputs[i].weights) continue;
    buffers_[setup_->inputs[i].uid] = other.buffers_.at(other.setup_->inputs[i].uid);
  }
  for (std::size_t i = 0; i < setup_->outputs.size(); ++i) {
    buffers_[setup_->outputs[i].uid] = other.buffers_.at(other.setup_->outputs[i].uid);
  }
  workspace_ = other.workspace_;
  options_ = other.options_;
  bind();
}

Fill Rig::saved(std::string_view name) {
  Buffer& output = buffer(std::ranges::find(setup_->outputs, name, &Setup::Output::name)->uid);
  return {.at = [spec = output.spec(), data = output.current()](std::int64_t position) {
    return read_element(spec.type, data, spec.offset_of(position));
  }};
}

void Rig::bind() {
  bindings_.clear();
  for (const auto& [uid, memory] : buffers_) bindings_.push_back({uid, memory->data()});
}

void Rig::make_workspace() {
  const std::int64_t bytes = plan_.workspace_bytes();
  workspace_ = std::make_shared<Buffer>(*device_, TensorSpec{u8, {bytes}, {1}}, Buffer::odd_byte);
  workspace_->poison(Buffer::nan_byte);
  options_.workspace = std::span(workspace_->data(), bytes);
}

void Rig::reset() {
  for (const auto& [uid, memory] : buffers_) memory->reset();
  workspace_->reset();
}

void Rig::check_memory(Comparison& comparison) {
  const auto note = [&](std::optional<std::int64_t> byte, const std::string& name,
                        std::string_view where) {
    if (byte) {
      comparison.complain(
          fmt::format("[{}] byte {}, {}, was written", label_of(name), *byte, where));
    }
  };
  for (const Setup::Input& input : setup_->inputs) {
    if (std::ranges::count(setup_->outputs, input.uid, &Setup::Output::alias) > 0) continue;
    note(buffer(input.uid).any_write(), input.name, "of an input");
  }
  for (const Setup::Output& output : setup_->outputs) {
    note(buffer(output.uid).stray_write(), output.name, "outside the elements");
  }
  note(workspace_->stray_write(), "workspace", "outside it");
}

/// An element can rightly look like the poison, but not like two different poisons.
void Rig::check_written(const Setup::Output& output, Comparison& comparison) {
  Buffer& memory = buffer(output.uid);
  const std::byte first = poison_for(memory.spec().type);
  const std::vector<std::int64_t> suspects = memory.poisoned(first);
  if (suspects.empty()) return;
  memory.poison(~first);
  reset();
  run();
  for (const std::int64_t offset : memory.poisoned(~first)) {
    if (!std::ranges::binary_search(suspects, offset)) continue;
    comparison.complain(
        fmt::format("[{}] offset {} was never written", label_of(output.name), offset));
  }
  memory.poison(first);
}

Comparison Rig::check(const Runtime& runtime, const Coverage& coverage, Phases& phases) {
  timed(phases.execute, [&] { run(); });
  std::vector<Binding> inputs;
  double input_elements = setup_->constant_elements;
  for (const Setup::Input& input : setup_->inputs) {
    inputs.push_back({input.uid, buffer(input.uid).initial()});
    input_elements += plan_.spec(input.uid).elements();
  }
  Comparison comparison;
  timed(phases.compare, [&] { check_memory(comparison); });
  for (const Setup::Output& output : setup_->outputs) {
    const TensorSpec& spec = plan_.spec(output.uid);
    if (spec.elements() == 0) continue;
    const std::int64_t count = sample_size(spec.elements(), output.terms, input_elements, coverage);
    Sample sample = {
        choose_positions(spec.dims, count, Random(plan_.steps().back().problem.hash()))};
    sample.expected = timed(phases.reference, [&] {
      return runtime.reference(setup_->graph, plan_, inputs, output.uid, sample.positions);
    });
    const Stopwatch stopwatch(phases.compare);
    compare(label_of(output.name), spec, buffer(output.uid).current(), sample,
            strictness_under(plan_, output.strictness), comparison);
    if (std::ssize(sample.positions) < spec.elements() && !output.alias) {
      check_written(output, comparison);
    }
  }
  return comparison;
}

Comparison Rig::check_repeatable() {
  std::map<Uid, std::vector<std::byte>> first;
  Comparison comparison;
  for (int pass = 0; pass < 2; ++pass) {
    reset();
    run();
    for (const Setup::Output& output : setup_->outputs) {
      Buffer& memory = buffer(output.uid);
      const std::span bytes(memory.current(), memory.spec().bytes());
      const auto& earlier = first.try_emplace(output.uid, bytes.begin(), bytes.end()).first->second;
      if (std::ranges::equal(bytes, earlier)) continue;
      comparison.complain(fmt::format("[{}] two runs gave different bits", label_of(output.name)));
    }
  }
  comparison.total = std::ssize(first);
  return comparison;
}

}  // namespace keirin::cli

#include "src/tune/buffers.hpp"

#include <cmath>
#include <random>

#include "src/core/fail.hpp"

namespace keirin::detail {
namespace {

/// A race runs in the caller's process, so its guard zones are wide.
constexpr Placement placement = {.guard_bytes = 16384};
/// Misses a fault in 2% of the elements less than once in a hundred checks.
constexpr std::int64_t sample_size = 256;
/// The reference's bounds are to first order, and a disqualification lasts, so it must be sure.
constexpr double tolerance_factor = 4;

/// The corners and edges, where kernels have their tails, and a sample of the rest.
Positions sample_of(const Dims& dims) {
  const std::int64_t elements = dims.product();
  Positions positions = choose_positions(dims, sample_size, elements);
  if (elements <= sample_size) return positions;
  std::mt19937_64 random(elements);
  for (std::int64_t i = 0; i < sample_size; ++i) positions.push_back(random() % elements);
  return positions;
}

/// Where the made-up inputs lie outside a function's domain, there is nothing to compare with.
bool is_undefined(Type /*type*/, double /*got*/, const Expected& expected, double /*allowance*/) {
  return !std::isfinite(expected.value);
}

/// Twice the caches, since none of them replaces strictly the oldest line.
std::size_t eviction_bytes(const Venue& venue) {
  const DeviceFacts& facts = venue.device.facts();
  return 2 * (facts.l3_bytes + facts.l2_bytes * venue.threads);
}

}  // namespace

std::size_t RaceBuffers::bytes_for(const Problem& problem, const Venue& venue, bool cold_cache) {
  std::size_t total = cold_cache ? eviction_bytes(venue) : 0;
  std::size_t largest = 0;  // The check downloads one buffer at a time.
  for (const Operand& operand : problem.operands) {
    total += 2 * (operand.spec.bytes() + placement.guard_bytes);
    largest = std::max(largest, operand.spec.bytes());
  }
  return total + largest;
}

RaceBuffers::RaceBuffers(const Problem& problem, const Venue& venue, bool cold_cache)
    : problem_(problem), venue_(venue) {
  const auto make = [&](int slot, Access access) {
    const Fill fill = access == Access::written ? Fill() : valid_fill(problem, slot);
    return std::make_shared<GuardedTensor>(venue.device, port_of(slot), access, fill, placement);
  };
  for (int slot = 0; slot < std::ssize(problem.operands); ++slot) {
    if (problem.operands[slot].access == Access::overwritten)
      in_place_ = make(slot, Access::overwritten);
  }
  for (int slot = 0; slot < std::ssize(problem.operands); ++slot) {
    const auto& [role, spec, access] = problem.operands[slot];
    const bool is_shared = in_place_ && (access == Access::overwritten || role == Role::result);
    operands_.push_back(is_shared ? in_place_ : make(slot, access));
  }
  if (cold_cache) eviction_ = venue.device.allocate(eviction_bytes(venue));
}

std::byte* RaceBuffers::derive(const std::string& key, std::size_t bytes,
                               const std::function<void(std::byte*)>& make) {
  const auto known = derived_.find(key);
  if (!key.empty() && known != derived_.end()) return known->second.data();
  GuardedMemory memory(venue_.device, bytes, placement);
  venue_.device.time([&] { make(memory.data()); });  // Which waits until it is done.
  Findings findings;
  memory.check_guards("the weights that it packs", findings);
  if (findings.errors > 0) fail("{}", findings.faults[0]);
  return derived_.emplace(key, std::move(memory))->second.data();
}

std::byte* RaceBuffers::workspace(std::size_t bytes) {
  if (!workspace_ || workspace_->bytes() < bytes)
    workspace_.emplace(venue_.device, bytes, placement);
  return workspace_->data();
}

double RaceBuffers::time(const Runnable& runnable, int threads, int repeats) {
  std::byte* const memory = workspace(runnable.workspace_bytes);
  if (in_place_) in_place_->restore_contents();
  if (is_cold()) evict_caches();
  return venue_.device.time([&] {
    for (int repeat = 0; repeat < repeats; ++repeat) runnable.run(memory, threads);
  });
}

Findings RaceBuffers::check(const Runnable& runnable, int threads, std::span<const Note> notes) {
  const auto run_afresh = [&] {
    for (const auto& tensor : operands_) tensor->reset();
    for (const auto& [key, memory] : derived_) memory.restore_guards();
    workspace_.reset();  // The new one is poisoned, and ends where this runnable's should.
    time(runnable, threads, 1);
  };
  run_afresh();
  Findings findings;
  workspace_->check_guards("its workspace", findings);
  for (const auto& [key, memory] : derived_) memory.check_guards("its packed weights", findings);
  for (const auto& tensor : operands_) tensor->check_memory(findings);
  for (int slot = 0; slot < std::ssize(operands_) && findings.errors == 0; ++slot) {
    const auto& [role, spec, access] = problem_.operands[slot];
    if (access != Access::written) continue;
    // A result of integers may be a quantised float. Any other integers are indices or counts.
    const bool is_exact = is_integer(spec.type) && role != Role::result;
    const Strictness strictness = {.of_tolerance = tolerance_factor,
                                   .declared = is_exact ? 0 : declared_error(notes),
                                   .excuses = is_undefined};
    const Oracle oracle = {[&](const Positions& positions) { return expected(slot, positions); },
                           run_afresh};
    operands_[slot]->check_values(port_of(slot), sample_of(spec.dims), oracle, strictness,
                                  findings);
  }
  return findings;
}

/// Operands of one role get different names, and so different values.
PlanPort RaceBuffers::port_of(int slot) const {
  const Operand& operand = problem_.operands[slot];
  const std::string number = problem_.slot(operand.role) == slot ? "" : std::to_string(slot);
  return {slot, std::string(name_of(operand.role)) + number, operand.spec};
}

std::vector<Expected> RaceBuffers::expected(int slot, const Positions& positions) const {
  std::vector<void*> inputs;
  inputs.reserve(operands_.size());
  for (const auto& tensor : operands_) inputs.push_back(const_cast<std::byte*>(tensor->initial()));
  const Context context{
      .arguments = {problem_.operands, inputs}, .pool = &venue_.pool, .threads = venue_.threads};
  return venue_.engines.reference_for(problem_.kind()).evaluate(problem_, context, slot, positions);
}

/// On the host every thread takes part, since each core has caches of its own.
void RaceBuffers::evict_caches() const {
  const int threads = venue_.device.facts().host_memory ? venue_.threads : 1;
  const std::size_t share = eviction_bytes(venue_) / threads;
  const Context context{.pool = &venue_.pool, .threads = threads};
  context.parallel_for(threads, [&](std::int64_t task, int /*worker*/) {
    fill_with_nan(venue_.device, static_cast<std::byte*>(eviction_.get()) + task * share, share);
  });
}

}  // namespace keirin::detail

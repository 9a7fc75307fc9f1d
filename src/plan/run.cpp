// Running a plan: checking the caller's buffers, then calling the kernels.
#include <alloca.h>

#include <numeric>

#include "src/core/caught.hpp"
#include "src/core/fail.hpp"
#include "src/plan/execution.hpp"
#include "src/plan/plan_data.hpp"

namespace keirin {
namespace detail {
namespace {

/// Null will not do to mark a port that has no binding yet, since an empty tensor may have it.
std::byte unbound;

std::string text_of(const NamedPort& port) {
  return fmt::format("{} \"{}\" (UID {})", port.is_output ? "output" : "input", port.name,
                     port.uid);
}

template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const NamedPort& port,
                                                   fmt::format_string<Values...> complaint,
                                                   Values&&... values) {
  fail("run: {} {}", text_of(port), fmt::format(complaint, std::forward<Values>(values)...));
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse(const PlanData& plan, Overlap overlap) {
  const std::vector<NamedPort>& ports = plan.ports->list;
  const auto [first, last] = std::minmax(overlap.written, overlap.other);
  if (last == std::ssize(ports)) {
    fail("run: the workspace overlaps {}", text_of(ports[first]));
  }
  const bool is_alias = plan.blueprint->footprints[overlap.written].alias == overlap.other;
  refuse(ports[overlap.written], "overlaps {}, {}", text_of(ports[overlap.other]),
         is_alias ? "but an alias must be at the same address or apart"
                  : "which it was not declared to alias");
}

std::byte* aligned_workspace(std::span<std::byte> workspace, std::size_t bytes) {
  if (workspace.size() < bytes) {
    fail("run: the workspace has {} bytes, but the plan needs {}", workspace.size(), bytes);
  }
  const auto address = reinterpret_cast<std::uintptr_t>(workspace.data());
  return bytes == 0 ? nullptr : workspace.data() + (aligned_size(address) - address);
}

void call_kernels(const Execution& execution) {
  execution.blueprint.for_each_loop([&](std::span<const Blueprint::Call> calls, const Join* join) {
    execution.make(calls, join);
  });
}

/// Adds to the seconds of each step.
void time_kernels(const Execution& execution, Device& device, void* stream,
                  std::span<double> seconds) {
  execution.blueprint.for_each_loop([&](std::span<const Blueprint::Call> calls, const Join* join) {
    // If the thread that is timed gets no task, the calls count alike.
    std::vector<double> shares(calls.size(), std::numeric_limits<float>::min());
    const double whole = device.time_on(stream, [&] { execution.make(calls, join, shares); });
    const double sum = std::reduce(shares.begin(), shares.end());
    for (std::size_t call = 0; call < calls.size(); ++call) {
      seconds[calls[call].step] += whole * (shares[call] / sum);
    }
  });
}

/// Checks the buffers, and hands their `Execution` to `perform`.
void run(const PlanData& plan, std::span<const Binding> bindings, const RunOptions& options,
         std::size_t workspace_bytes, const auto& perform) try {
  const Blueprint& blueprint = *plan.blueprint;
  const std::size_t ports = blueprint.ports.size();
  auto* const bases =
      static_cast<std::byte**>(alloca((ports + Address::count) * sizeof(std::byte*)));
  bases[ports + Address::sizes] =
      reinterpret_cast<std::byte*>(const_cast<std::int64_t*>(blueprint.sizes.data()));
  bases[ports + Address::null] = nullptr;
  bind_ports(plan, bindings, bases);
  if (options.threads < 0) fail("run: threads must not be negative, got {}", options.threads);
  const bool borrows = options.workspace.data() == nullptr && workspace_bytes > 0;
  if (!borrows) bases[ports] = aligned_workspace(options.workspace, workspace_bytes);
  const std::span footprints(plan.blueprint->footprints.data(), borrows ? ports : ports + 1);
  if (const std::optional<Overlap> overlap = find_overlap(footprints, bases))
    refuse(plan, *overlap);
  plan.resources->device->report_late_faults();

  WorkspaceLender::Loan loan;
  if (borrows) {
    loan = plan.resources->workspaces.borrow(blueprint.workspace_bytes, options.stream,
                                             plan.sizes_may_grow);
    bases[ports] = static_cast<std::byte*>(loan->memory.get());
  }
  const int threads =
      options.threads == 0 ? blueprint.threads : std::min(options.threads, blueprint.threads);
  perform({blueprint,
           bases,
           plan.constants->addresses.data(),
           {.pool = plan.resources->pool.get(), .threads = threads, .stream = options.stream}});
} catch (...) {
  throw caught_error(ErrorCode::device);
}

}  // namespace

void bind_ports(const PlanData& plan, std::span<const Binding> bindings, std::byte** bases,
                bool inputs_only) {
  const std::vector<NamedPort>& ports = plan.ports->list;
  std::fill_n(bases, ports.size(), &unbound);
  for (const Binding& binding : bindings) {
    const std::size_t index = plan.ports->position_of(binding.uid);
    const NamedPort& port = ports[index];
    if (bases[index] != &unbound) refuse(port, "is bound twice");
    bases[index] = static_cast<std::byte*>(const_cast<void*>(binding.data));
    if (plan.blueprint->footprints[index].run == 0) continue;
    if (binding.data == nullptr) refuse(port, "is bound to a null pointer");
    if ((reinterpret_cast<std::uintptr_t>(binding.data) & port.misalignment) != 0) {
      refuse(port, "is at {}, which is not aligned to {} bytes", binding.data,
             port.misalignment + 1);
    }
  }
  if (bindings.size() == ports.size()) return;
  for (std::size_t index = 0; index < ports.size(); ++index) {
    const NamedPort& port = ports[index];
    if (bases[index] == &unbound && !(inputs_only && port.is_output)) refuse(port, "is not bound");
  }
}

}  // namespace detail

void Plan::run(std::span<const Binding> bindings, const RunOptions& options) const {
  detail::run(*data_, bindings, options, workspace_bytes(),
              [](const detail::Execution& execution) { detail::call_kernels(execution); });
}

Profile Plan::profile(std::span<const Binding> bindings, const RunOptions& options) const {
  Profile profile{data_->blueprint->steps(), std::vector<double>(steps().size())};
  detail::run(
      *data_, bindings, options, workspace_bytes(), [&](const detail::Execution& execution) {
        detail::time_kernels(execution, *data_->resources->device, options.stream, profile.seconds);
      });
  return profile;
}

std::optional<Error> Plan::try_run(std::span<const Binding> bindings,
                                   const RunOptions& options) const noexcept {
  try {
    run(bindings, options);
    return std::nullopt;
  } catch (...) {
    return detail::caught_error(ErrorCode::device);
  }
}

}  // namespace keirin

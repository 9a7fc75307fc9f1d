#include "src/plan/join.hpp"

#include <chrono>

#include "src/plan/execution.hpp"

namespace keirin::detail {
namespace {

using Call = Blueprint::Call;

/// So many that a thread which is held up can be relieved.
constexpr std::int64_t shares_per_thread = 4;
/// Each has its own scratch in the workspace, and more would save little.
constexpr std::size_t most_siblings = 4;

class JoinFinder {
 public:
  JoinFinder(const Blueprint& blueprint, std::span<Buffer> buffers, std::size_t l2_bytes)
      : blueprint_(blueprint), buffers_(buffers), l2_bytes_(l2_bytes) {}

  /// The longest that starts with these calls, if any.
  std::optional<Join> join_of(std::span<const Call> calls) {
    const auto first = static_cast<int>(calls.data() - blueprint_.calls.data());
    if (!may_join(calls.front())) return std::nullopt;
    int count = 1;
    while (count < std::ssize(calls) && is_sibling(calls.first(count), calls[count])) ++count;
    if (count > 1) return Join{first, count};
    if (calls.size() > 1 && is_gated_by(calls[1], calls[0]))
      return Join{first, 2, /*is_gated=*/true};

    std::array<const KernelCall*, Pipeline::most_stages> stages = {calls.front().kernel};
    for (; count < std::min<std::int64_t>(std::ssize(calls), std::ssize(stages)) &&
           is_next_stage(calls.first(count), calls[count]);
         ++count) {
      stages[count] = calls[count].kernel;
    }
    if (count == 1) return std::nullopt;
    const std::optional<Pipeline> pipeline =
        Pipeline::of(std::span(stages).first(count), blueprint_.threads, l2_bytes_);
    if (!pipeline) return std::nullopt;
    for (int stage = 0; stage + 1 < count; ++stage) {
      buffers_[address(calls[stage], Role::result).base].bytes =
          static_cast<std::int64_t>(blueprint_.threads * pipeline->window_bytes(stage));
    }
    return Join{.first = first, .count = count, .pipeline = pipeline};
  }

 private:
  std::span<const Address> addresses(const Call& call) const {
    return std::span(blueprint_.addresses).subspan(call.first_address, call.kernel->packed_slot());
  }
  const Address& address(const Call& call, Role role) const {
    return addresses(call)[call.kernel->problem().slot(role)];
  }

  /// An output that aliases an input is written once all earlier steps have read that.
  bool may_join(const Call& call) const {
    const Kernel& kernel = *call.kernel->kernel;
    if ((!kernel.run_share && !kernel.run_lines) || call.kernel->packs ||
        call.kernel->threads < blueprint_.threads) {
      return false;
    }
    return std::ranges::none_of(blueprint_.outline->ports, [&](const Port& port) {
      return port.alias >= 0 && port.buffer == address(call, Role::result).base;
    });
  }

  /// Whether one call reads anything of the buffer that holds the other's result.
  bool reads(const Call& reader, const Call& writer) const {
    const int buffer = address(writer, Role::result).base;
    return std::ranges::count(addresses(reader), buffer, &Address::base) >
           (address(reader, Role::result).base == buffer ? 1 : 0);
  }

  bool shares_x(const Call& first, const Call& next) const {
    return blueprint_.threads > 1 && first.kernel->kernel->run_share &&
           next.kernel->kernel->run_share &&
           address(next, Role::x).base == address(first, Role::x).base && may_join(next);
  }

  bool is_sibling(std::span<const Call> earlier, const Call& next) const {
    return earlier.size() < most_siblings && shares_x(earlier.front(), next) &&
           std::ranges::none_of(
               earlier, [&](const Call& call) { return reads(next, call) || reads(call, next); });
  }

  /// Whether each share of the call reads no more of the gate than the gate's own share writes.
  bool is_gated_by(const Call& call, const Call& gate) const {
    const int pattern = gate.kernel->kernel->share_pattern;
    if (pattern == 0 || call.kernel->kernel->share_pattern != pattern ||
        &call.kernel->candidate.engine() != &gate.kernel->candidate.engine() ||
        !shares_x(gate, call) || reads(gate, call)) {
      return false;
    }
    const Address& link = address(gate, Role::result);
    const TensorSpec& written = gate.kernel->problem()[Role::result];
    const Operand* operand = call.kernel->problem().operands.data();
    return std::ranges::all_of(addresses(call), [&](const Address& each) {
      const auto& [role, spec, access] = *operand++;
      return each.base != link.base ||
             (role == Role::extra && each.offset == link.offset && spec.dims == written.dims &&
              spec.strides == written.strides);
    });
  }

  /// A filter is a stage that reads several lines. A pipeline is a filter with the stage before it,
  /// a 1x1 stage after it, or both. So it ends between two 1x1 layers, where an image has the
  /// fewest channels.
  bool is_next_stage(std::span<const Call> earlier, const Call& next) {
    const auto filters = [](const Call& call) { return line_window_of(*call.kernel).span > 1; };
    if (!Pipeline::can_feed(*earlier.back().kernel, *next.kernel) || !may_join(next) ||
        (filters(next) ? earlier.size() > 1 : !filters(earlier.back()))) {
      return false;
    }
    const Address& link = address(earlier.back(), Role::result);
    const Address& x = address(next, Role::x);
    return x.base == link.base && x.offset == 0 && link.offset == 0 &&
           buffers_[x.base].storage == Storage::intermediate && uses_of(x.base) == 2 &&
           std::ranges::none_of(earlier, [&](const Call& call) { return reads(call, next); });
  }

  /// They are counted only for a network that has a pipeline in view.
  int uses_of(int buffer) {
    if (uses_.empty()) {
      uses_.resize(buffers_.size());
      for (const Address& each : blueprint_.addresses) {
        if (each.base >= 0) ++uses_[each.base];
      }
    }
    return uses_[buffer];
  }

  const Blueprint& blueprint_;
  std::span<Buffer> buffers_;
  std::size_t l2_bytes_;
  std::vector<int> uses_;
};

class JoinRun final : public Pipeline::Stages {
 public:
  JoinRun(const Join& join, const Execution& execution, std::span<double> seconds)
      : execution_(execution),
        calls_(std::span(execution.blueprint.calls).subspan(join.first, join.count)),
        seconds_(seconds) {}

  void run_siblings() const {
    const std::int64_t shares = shares_per_thread * execution_.context.threads;
    const std::int64_t count = std::ssize(calls_);
    execution_.context.parallel_for(shares * count, [&](std::int64_t task, int worker) {
      // A thread's tasks are all its shares of one sibling, and then those of the next.
      const std::int64_t turn = task / shares_per_thread;
      const std::int64_t share = turn / count * shares_per_thread + task % shares_per_thread;
      run_share(static_cast<int>(turn % count), share, shares, worker);
    });
  }

  void run_gated() const {
    const std::int64_t shares = shares_per_thread * execution_.context.threads;
    execution_.context.parallel_for(shares, [&](std::int64_t share, int worker) {
      for (int index = 0; index < std::ssize(calls_); ++index)
        run_share(index, share, shares, worker);
    });
  }

  void run(const Pipeline::Job& job) const override {
    const Call& call = calls_[job.stage];
    const std::vector<Operand>& operands = call.kernel->problem().operands;
    const auto address_of = [&](std::size_t slot) {
      const Role role = slot < operands.size() ? operands[slot].role : Role::extra;
      // It may point outside the window, since a kernel reaches only the lines that are in that.
      return reinterpret_cast<std::byte*>(  // NOLINT(performance-no-int-to-ptr)
          reinterpret_cast<std::intptr_t>(execution_.address(call, slot)) +
          (role == Role::x ? job.x_shift : 0) + (role == Role::result ? job.result_shift : 0));
    };
    perform(job.stage, job.worker, address_of, [&](const Kernel& kernel, const Context& context) {
      kernel.run_lines(context, job.first_line, job.end_line, job.worker);
    });
  }

  std::byte* windows(int stage) const override {
    return execution_.address(calls_[stage], calls_[stage].kernel->problem().slot(Role::result));
  }

 private:
  void run_share(int index, std::int64_t share, std::int64_t shares, int worker) const {
    const auto address_of = [&](std::size_t slot) {
      return execution_.address(calls_[index], slot);
    };
    perform(index, worker, address_of, [&](const Kernel& kernel, const Context& context) {
      kernel.run_share(context, share, shares, worker);
    });
  }

  void perform(int index, int worker, const auto& address_of, const auto& work) const {
    using Clock = std::chrono::steady_clock;
    const bool is_timed = worker == 0 && !seconds_.empty();
    const Clock::time_point start = is_timed ? Clock::now() : Clock::time_point();
    Context context = execution_.context;
    calls_[index].kernel->with_arguments(context, address_of, work);
    if (is_timed) seconds_[index] += std::chrono::duration<double>(Clock::now() - start).count();
  }

  const Execution& execution_;
  std::span<const Call> calls_;
  std::span<double> seconds_;
};

}  // namespace

std::vector<Join> find_joins(const Blueprint& blueprint, std::span<Buffer> buffers,
                             std::size_t l2_bytes) {
  JoinFinder finder(blueprint, buffers, l2_bytes);
  std::vector<Join> joins;
  for (std::span calls(blueprint.calls); calls.size() > 1;) {
    const std::optional<Join> join = finder.join_of(calls);
    if (join) joins.push_back(*join);
    calls = calls.subspan(join ? join->count : 1);
  }
  return joins;
}

void run_join(const Join& join, const Execution& execution, std::span<double> seconds) {
  const JoinRun calls(join, execution, seconds);
  if (join.pipeline) return join.pipeline->run(execution.context, calls);
  join.is_gated ? calls.run_gated() : calls.run_siblings();
}

}  // namespace keirin::detail

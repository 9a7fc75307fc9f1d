#include "src/plan/blueprint.hpp"

#include "src/core/fail.hpp"
#include "src/plan/offsets.hpp"

namespace keirin::detail {
namespace {

/// A run keeps its tables on the stack, so that it allocates nothing. This holds them to 512 KiB.
constexpr std::size_t max_bindings = 16384;

/// A plan for one of many sizes may run only once. Its search for offsets takes some hundreds of
/// microseconds, which matters only where the run is short and the workspace small.
constexpr std::size_t slack_for_new_sizes = std::size_t{1} << 20;

void check_bindings(std::size_t count) {
  if (count <= max_bindings) return;
  fail("a plan has at most {} inputs and outputs, and an operation as many operands", max_bindings);
}

class Assembler {
 public:
  Assembler(Blueprint& blueprint, const SizeValues& values)
      : blueprint_(blueprint),
        outline_(*blueprint.outline),
        values_(values),
        buffers_(blueprint.buffers()),
        homes_(buffers_.size()) {}

  void run(std::size_t l2_bytes) {
    add_ports();
    for (const Size size : outline_.sizes) blueprint_.sizes.push_back(values_(size));
    // Most steps are one call, which has two slots beside its operands.
    blueprint_.calls.reserve(outline_.steps.size());
    blueprint_.addresses.reserve(outline_.places.size() + 2 * outline_.steps.size());
    lifetimes_.reserve(2 * outline_.steps.size());
    int step = 0;
    blueprint_.for_each_call([&](const KernelCall& call, const auto& place_of) {
      if (call.is_folded) return;
      if (!call.is_idle) add_call(call, step, place_of);
      if (!call.packs) ++step;
    });
    blueprint_.joins = find_joins(blueprint_, buffers_, l2_bytes);
    find_lifetimes();
    const bool is_fixed = std::ranges::all_of(outline_.forms, &StepForm::is_fixed);
    blueprint_.workspace_bytes = assign_offsets(lifetimes_, is_fixed ? 0 : slack_for_new_sizes);
    for (Address& address : blueprint_.addresses) resolve(address);
    const auto bytes = static_cast<std::int64_t>(blueprint_.workspace_bytes);
    blueprint_.footprints.push_back(footprint_of({u8, {bytes}, {1}}, /*is_written=*/true));
  }

 private:
  struct Home {
    int port = -1;
    int lifetime = -1;
  };

  void add_ports() {
    check_bindings(outline_.ports.size());
    blueprint_.ports.reserve(outline_.ports.size());
    blueprint_.footprints.reserve(outline_.ports.size() + 1);
    for (const Port& port : outline_.ports) {
      homes_[port.buffer].port = static_cast<int>(blueprint_.ports.size());
      const TensorSpec& spec = blueprint_.ports.emplace_back(port.spec.at(values_));
      const bool is_output = buffers_[port.buffer].storage == Storage::output;
      blueprint_.footprints.emplace_back(footprint_of(spec, is_output)).alias = port.alias;
    }
  }

  /// Until they are resolved, its addresses have the number of a buffer for their base.
  void add_call(const KernelCall& call, int step, const auto& place_of) {
    check_bindings(call.buffers.size());
    blueprint_.calls.push_back({&call, step, static_cast<int>(blueprint_.addresses.size())});
    for (std::size_t slot = 0; slot < call.buffers.size(); ++slot) {
      const Place place = place_of(slot);
      blueprint_.addresses.push_back({place.buffer, static_cast<size_t>(values_(place.offset))});
    }
  }

  void find_lifetimes() {
    int time = 0;
    blueprint_.for_each_loop([&](std::span<const Blueprint::Call> calls, const Join* /*join*/) {
      const std::size_t end = calls.back().first_address + calls.back().kernel->buffers.size();
      for (std::size_t at = calls.front().first_address; at < end; ++at) {
        if (const int buffer = blueprint_.addresses[at].base; buffer >= 0) keep_alive(buffer, time);
      }
      ++time;
    });
  }

  void keep_alive(int buffer, int time) {
    if (buffers_[buffer].storage != Storage::intermediate) return;
    int& lifetime = homes_[buffer].lifetime;
    if (lifetime < 0) {
      const auto bytes = static_cast<std::size_t>(values_(buffers_[buffer].bytes));
      if (bytes == 0) return;
      lifetime = static_cast<int>(lifetimes_.size());
      lifetimes_.push_back({.bytes = bytes, .first = time});
    }
    lifetimes_[lifetime].last = time;
  }

  void resolve(Address& address) const {
    const int buffer = address.base;
    const auto ports = static_cast<int>(outline_.ports.size());
    if (buffer < 0) {
      address.base = ports + Address::null;
    } else if (buffers_[buffer].is_constant()) {
      address.base = ~buffer;
    } else if (buffers_[buffer].storage == Storage::sizes) {
      address.base = ports + Address::sizes;
    } else if (const auto [port, lifetime] = homes_[buffer]; port >= 0) {
      address.base = port;
    } else {
      address.base = ports + Address::workspace;
      if (lifetime >= 0) address.offset += lifetimes_[lifetime].offset;
    }
  }

  Blueprint& blueprint_;
  const Outline& outline_;
  const SizeValues& values_;
  std::vector<Buffer> buffers_;
  std::vector<Home> homes_;  ///< One for each buffer.
  std::vector<Lifetime> lifetimes_;
};

}  // namespace

const std::vector<PlanStep>& Blueprint::steps() const {
  const std::lock_guard lock(listing);
  if (!listed_steps.empty()) return listed_steps;
  std::vector<PlanStep> steps;
  for_each_call([&](const KernelCall& call, const auto& /*place_of*/) {
    if (call.is_folded || call.packs) return;
    steps.push_back({call.problem(), call.candidate.tag(), call.candidate.notes(),
                     call.task().origin == Origin::layout_copy, std::min(call.threads, threads)});
  });
  for (const Join& join : joins) {
    for (int call = 1; call < join.count; ++call)
      steps[calls[join.first + call].step].joined = true;
  }
  const std::shared_lock no_fork(fork_gate());
  if (!steps.empty()) listed_steps = std::move(steps);
  return listed_steps;
}

std::vector<Buffer> Blueprint::buffers() const {
  std::vector<Buffer> buffers;
  buffers.reserve(outline->buffers.size() + 2 * outline->steps.size());
  buffers = outline->buffers;
  for (const Outline::Step& step : outline->steps) {
    for (const auto& [bytes, is_folded] : choices[step.form]->temporaries) {
      buffers.push_back({is_folded ? Storage::folded : Storage::intermediate, bytes});
    }
  }
  return buffers;
}

std::size_t Blueprint::host_bytes() const {
  std::size_t bytes = sizeof(Blueprint) + std::span(ports).size_bytes() +
                      std::span(footprints).size_bytes() + std::span(calls).size_bytes() +
                      std::span(addresses).size_bytes() + std::span(joins).size_bytes();
  for (const auto& choice : choices) bytes += choice->host_bytes();
  return bytes;
}

std::shared_ptr<const Blueprint> make_blueprint(std::shared_ptr<const Outline> outline,
                                                Choices choices, const SizeValues& values,
                                                int threads, std::size_t l2_bytes) {
  std::shared_ptr<Blueprint> blueprint(
      new Blueprint{std::move(outline), std::move(choices), threads});
  Assembler(*blueprint, values).run(l2_bytes);
  return blueprint;
}

}  // namespace keirin::detail

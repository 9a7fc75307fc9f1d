#include "src/model/variant.hpp"

#include "src/core/key.hpp"

namespace keirin::detail {
namespace {

std::uint64_t new_id() {
  static std::atomic<std::uint64_t> next = 0;
  return next++;
}

/// Blueprints of one outline that have equal keys have the same constants in the same buffers.
std::string key_of_constants(const Blueprint& blueprint) {
  std::string key;
  for (std::size_t form = 0; form < blueprint.choices.size(); ++form) {
    if (blueprint.outline->forms[form].is_fixed()) continue;
    const Choice& choice = *blueprint.choices[form];
    append_bytes(key, choice.temporaries.size(), choice.calls.size());
    for (const KernelCall& call : choice.calls) {
      append_bytes(key, call.is_idle, call.buffers.size(), call.key.size());
      for (const int buffer : call.buffers) append_bytes(key, buffer);
      key += call.key;
    }
  }
  return key;
}

}  // namespace

Variant::Variant(const TraceData& trace, const Runtime& runtime, const Planner& planner)
    : runtime_(runtime),
      id_(new_id()),
      generation_(planner.generation()),
      assumptions_(trace.assumptions),
      graph_{GraphData::of(trace.graph).tensors, {}, {}},
      outline_(planner.outline(GraphData::of(trace.graph))),
      ports_(std::make_shared<NamedPorts>(*outline_, graph_)) {}

Variant::~Variant() { RuntimeData::of(runtime_).cache.forget(key_for({})); }

std::optional<Plan> Variant::plan_for(std::span<const Array> inputs, const Planner& planner) {
  if (planner.generation() != generation_) return std::nullopt;
  const std::optional<std::vector<std::int64_t>> variables = assumptions_.variables_in(inputs);
  if (!variables) return std::nullopt;
  std::string key = key_for(*variables);
  if (const auto known = RuntimeData::of(runtime_).cache.find<Plan>(key)) return *known;
  const std::optional<SizeValues> values = assumptions_.symbols->evaluate(*variables);
  if (!values) return std::nullopt;
  return cached_plan(std::move(key), *values, planner);
}

Plan Variant::first_plan(std::span<const Array> inputs, const Planner& planner) {
  return cached_plan(key_for(assumptions_.variables_in(inputs).value()), SizeValues(), planner);
}

std::string Variant::key_for(std::span<const std::int64_t> variables) const {
  std::string key;
  append_bytes(key, PlanCache::Holds::plan, id_);
  for (const std::int64_t value : variables) append_bytes(key, value);
  return key;
}

Plan Variant::cached_plan(std::string key, const SizeValues& values, const Planner& planner) {
  return *RuntimeData::of(runtime_).cache.find_or_make<Plan>(
      std::move(key), [&] { return new_plan(values, planner); });
}

PlanCache::Value Variant::new_plan(const SizeValues& values, const Planner& planner) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Blueprint> sibling = first_blueprint_;
  lock.unlock();
  const auto blueprint = planner.blueprint(outline_, values, sibling.get());
  if (!sibling) {
    lock.lock();
    const bool is_first = !first_blueprint_;
    if (is_first) first_blueprint_ = blueprint;
    lock.unlock();
    if (!is_first) return new_plan(values, planner);  // Its fixed forms must be the other's.
  }
  const std::shared_ptr<Packed> packed = packed_for(*blueprint);
  const Plan plan = make_plan({blueprint, RuntimeData::of(runtime_).resources, ports_,
                               packed->constants, /*sizes_may_grow=*/true});
  return {std::make_shared<Plan>(plan), blueprint->host_bytes(), {packed, &packed->charge}};
}

std::shared_ptr<Variant::Packed> Variant::packed_for(const Blueprint& blueprint) {
  std::string key = key_of_constants(blueprint);
  std::shared_ptr<Packed> packed;
  std::shared_ptr<Packed> dropped;  // After the lock is released, since freeing takes others.
  std::unique_lock lock(mutex_);
  if (const auto known = packed_.find(key); known != packed_.end()) packed = known->second.lock();
  if (!packed) {
    lock.unlock();
    RuntimeData& runtime = RuntimeData::of(runtime_);
    packed = std::make_shared<Packed>();
    packed->constants = bind_constants(blueprint, graph_, *runtime.resources, Originals::given_up);
    lock.lock();
    if (!first_packed_) first_packed_ = packed;
    packed->charge =
        runtime.cache.charge_for(packed->constants->bytes_beyond(*first_packed_->constants));
    std::erase_if(packed_, [](const auto& entry) { return entry.second.expired(); });
    packed_[std::move(key)] = packed;
  }
  if (packed != first_packed_) dropped = std::exchange(latest_packed_, packed);
  return packed;
}

}  // namespace keirin::detail

// Running a stage: finding the variant whose guards the inputs meet, or tracing another.
#include "src/model/stage.hpp"

#include "src/core/caught.hpp"
#include "src/core/pages.hpp"
#include "src/graph/builder.hpp"
#include "src/model/outputs.hpp"
#include "src/model/variant.hpp"

namespace keirin {
namespace detail {
namespace {

/// A stage seldom has more than a few: for sizes of 0, 1 and more along an axis or two.
constexpr std::size_t most_variants = 64;

/// It is never destroyed, since another thread may be running a model at exit.
const Runtime& default_runtime() {
  static const Runtime* const runtime = new Runtime;
  return *runtime;
}

/// Marks a stage as being traced on this thread, which must then not wait for its turn to trace it.
class TracingMark {
 public:
  explicit TracingMark(const StageData* stage) : stage_(stage) {
    for (const TracingMark* each = outer_; each != nullptr; each = each->outer_) {
      if (each->stage_ == stage)
        fail("a tracer called its own model, with sizes that need a graph");
    }
    innermost = this;
  }
  TracingMark(const TracingMark&) = delete;
  TracingMark& operator=(const TracingMark&) = delete;
  ~TracingMark() { innermost = outer_; }

 private:
  static inline thread_local const TracingMark* innermost = nullptr;
  const StageData* stage_;
  const TracingMark* outer_ = innermost;
};

}  // namespace

void check_array(const Array& array, std::size_t position) {
  const auto& [type, dims, strides, alignment] = array.spec;
  const auto is_negative = [](std::int64_t stride) { return stride < 0; };
  if (!is_countable(dims) || strides.size() != dims.size() ||
      std::ranges::any_of(strides, is_negative)) {
    fail("input {} has the dimensions {} and the strides {}, which no tensor has", position,
         to_string(dims), to_string(strides));
  }
  if (array.data() == nullptr && !dims.contains(0)) fail("the data of input {} is null", position);
}

struct StageData {
  using Variants = std::vector<std::shared_ptr<Variant>>;

  std::vector<StageInput> inputs;
  std::vector<StageOutput> outputs;
  Tracer tracer;
  Runtime runtime;
  PlanOptions options;
  std::vector<Pair> pairs = {};

  BriefMutex mutex = {};
  std::shared_ptr<const Variants> variants = std::make_shared<Variants>();  ///< The newest first.
  std::atomic<std::int64_t> traces = 0;
  LongMutex tracing = {};
  History history = {};
  std::shared_ptr<OutputPool> pool = std::make_shared<OutputPool>();

  static StageData& of(const Stage& stage) { return *stage.data_; }

  std::shared_ptr<const Variants> current_variants() {
    const std::lock_guard lock(mutex);
    return variants;
  }

  /// Only tracing takes turns. Threads make plans for different sizes at once.
  Plan plan_for(std::span<const Array> arrays) {
    const Planner planner(RuntimeData::of(runtime), options);
    while (true) {
      const std::shared_ptr<const Variants> known = current_variants();
      for (const std::shared_ptr<Variant>& variant : *known) {
        if (std::optional<Plan> plan = variant->plan_for(arrays, planner)) {
          variant->last_use = traces.load();
          return *std::move(plan);
        }
      }
      if (const auto added = add_variant(*known, arrays, planner)) {
        return added->first_plan(arrays, planner);
      }
    }
  }

  /// None if another thread has added one meanwhile, which may serve.
  std::shared_ptr<Variant> add_variant(const Variants& known, std::span<const Array> arrays,
                                       const Planner& planner) {
    const TracingMark mark(this);
    const std::lock_guard turn(tracing);
    if (current_variants().get() != &known) return nullptr;
    History learnt = history;  // Neither a failed trace nor a fork leaves it half changed.
    const auto extended = std::make_shared<Variants>(1, trace(arrays, learnt, planner));
    extended->front()->last_use = ++traces;
    extended->insert(extended->end(), known.begin(), known.end());
    if (extended->size() > most_variants) {
      extended->erase(std::ranges::min_element(
          *extended, {}, [](const auto& variant) { return variant->last_use.load(); }));
    }
    const std::lock_guard lock(mutex);
    variants = extended;
    history = std::move(learnt);
    return extended->front();
  }

  std::shared_ptr<Variant> trace(std::span<const Array> arrays, History& learnt,
                                 const Planner& planner) const {
    RuntimeData::of(runtime).log.write(LogLevel::info, [&] {
      std::string line = "tracing a graph for the inputs";
      for (const Array& array : arrays) line += " " + to_string(array.spec.dims);
      return line;
    });
    TraceData data(arrays, inputs, learnt, runtime);
    Trace trace(data);
    const std::vector<Tensor> results = tracer(trace);
    const auto is_port = [](const TensorData& tensor) {
      return tensor.kind == TensorKind::input || tensor.kind == TensorKind::output;
    };
    if (std::ranges::count_if(GraphData::of(data.graph).tensors, is_port) != std::ssize(arrays)) {
      fail("a tracer must not declare inputs or outputs");
    }
    for (std::size_t output = 0; output < results.size(); ++output) {
      const StageOutput port = output < outputs.size() ? outputs[output] : StageOutput{};
      OutputOptions settings = {.uid = arrays.size() + output};
      if (data.aliases.contains(output)) settings.alias = data.aliases.at(output);
      if (port.overwrites) settings.alias = data.inputs.at(*port.overwrites);
      data.graph.output(port.name, results[output],
                        port.overwrites ? std::nullopt : std::optional(port.layout), settings);
    }
    data.known.fold_scalars();
    return std::make_shared<Variant>(data, runtime, planner);
  }

  std::vector<Array> results_for(const Blueprint& blueprint, std::span<const Array> arrays) const {
    const std::span ports = std::span(blueprint.outline->ports).subspan(arrays.size());
    const std::span specs = std::span(blueprint.ports).subspan(arrays.size());
    std::vector<std::optional<Array>> placed(specs.size());
    for (std::size_t output = 0; output < specs.size(); ++output) {
      if (ports[output].alias >= 0) placed[output] = arrays[ports[output].alias];
    }
    for (const auto& [input, output, axis, has_slack] : pairs) {
      if (!placed[output] && arrays[input].spec.elements() == 0) {
        // A cache's first buffer is soon outgrown, and malloc would keep its memory.
        placed[output] = {specs[output], allocate_weights(specs[output].bytes())};
      }
    }
    std::vector<TensorSpec> others;
    for (std::size_t output = 0; output < specs.size(); ++output) {
      if (!placed[output]) others.push_back(specs[output]);
    }
    std::vector<Array> fresh = pool->allocate(others, runtime.device());
    std::vector<Array> results;
    results.reserve(specs.size());
    auto next = fresh.begin();
    for (std::optional<Array>& array : placed)
      results.push_back(std::move(array ? *array : *next++));
    return results;
  }

  std::vector<Array> run(const Plan& plan, std::span<const Array> arrays,
                         const Runner& runner) const {
    const std::span specs = PlanData::of(plan).blueprint->ports;
    try {
      std::vector<Array> results = results_for(*PlanData::of(plan).blueprint, arrays);
      std::vector<Binding> bindings;
      bindings.reserve(specs.size());
      for (const Array& input : arrays) bindings.push_back({std::ssize(bindings), input.data()});
      for (const Array& output : results) bindings.push_back({std::ssize(bindings), output.data()});
      runner ? runner(plan, bindings) : plan.run(bindings);
      return results;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory) throw;
      std::size_t bytes = 0;
      for (const TensorSpec& spec : specs.subspan(arrays.size())) bytes += spec.bytes();
      fail(error.code(),
           "out of memory: these inputs need {} bytes for intermediates and {} for outputs",
           plan.workspace_bytes(), bytes);
    }
  }
};

Stage with_tracer_around(const Stage& stage, std::vector<Pair> pairs,
                         std::function<std::vector<Tensor>(Trace&, const Tracer&)> around) {
  const StageData& data = StageData::of(stage);
  Tracer tracer = [around = std::move(around), stage](Trace& trace) {
    return around(trace, StageData::of(stage).tracer);
  };
  Stage result(data.inputs, data.outputs, std::move(tracer), {data.runtime, data.options});
  StageData::of(result).pairs = std::move(pairs);
  return result;
}

}  // namespace detail

Array Array::allocate(Type type, const Dims& dims) {
  if (!detail::is_countable(dims)) {
    fail("an array {} has a negative dimension or more than 2^56 elements", to_string(dims));
  }
  static const auto& host = *new std::shared_ptr<Device>(cpu());  // As for `default_runtime`.
  const TensorSpec spec{type, dims, row_major.strides_for(dims)};
  return {spec, host->allocate(spec.bytes())};
}

Array Array::borrow(Type type, const Dims& dims, const void* data,
                    const std::shared_ptr<const void>& keep_alive) {
  return {{type, dims, row_major.strides_for(dims)}, {keep_alive, const_cast<void*>(data)}};
}

Stage::Stage(std::vector<StageInput> inputs, std::vector<StageOutput> outputs, Tracer tracer,
             const ModelOptions& options)
    : data_(new detail::StageData{std::move(inputs), std::move(outputs), std::move(tracer),
                                  options.runtime ? *options.runtime : detail::default_runtime(),
                                  options.plan}) {
  detail::check_options(options.plan);
  if (!data_->tracer) fail("a stage needs a tracer");
  if (const DeviceFacts& facts = data_->runtime.device().facts(); !facts.host_memory) {
    fail(ErrorCode::unsupported, "a model runs in host memory, which a {} device does not read",
         facts.kind);
  }
  for (const StageOutput& output : data_->outputs) {
    if (output.overwrites &&
        (*output.overwrites < 0 || *output.overwrites >= std::ssize(data_->inputs))) {
      fail("output \"{}\" overwrites input {}, but {} are listed", output.name, *output.overwrites,
           data_->inputs.size());
    }
    if (output.layout.kind != Layout::Kind::strided) continue;
    fail("output \"{}\" must be dense, since its sizes may change", output.name);
  }
}

std::vector<Array> Stage::run(std::span<const Array> inputs, const Runner& runner) const try {
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    detail::check_array(inputs[input], input);
  }
  return data_->run(data_->plan_for(inputs), inputs, runner);
} catch (...) {
  if (detail::caught_error(ErrorCode::invalid_argument).code() == ErrorCode::out_of_memory) {
    // What is only kept for speed must not make the next call fail too.
    data_->pool->free_idle();
    detail::RuntimeData::of(data_->runtime).resources->workspaces.free_idle();
  }
  throw detail::caught_error(ErrorCode::invalid_argument);
}

}  // namespace keirin

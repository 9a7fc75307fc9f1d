// A model's edge with its caller: names, declared types and sizes, and the choice of outputs and
// any state.
#include <fmt/ranges.h>

#include <keirin/model.hpp>
#include <numeric>
#include <set>

#include "src/core/caught.hpp"
#include "src/core/fail.hpp"
#include "src/model/adapting.hpp"
#include "src/model/stage.hpp"
#include "src/model/state.hpp"

namespace keirin {

using detail::Pair;
using Positions = std::vector<int>;

/// All that decides which graph a call needs, but for its sizes. `Model::Data` holds some, so it
/// needs linkage.
struct ModelUsage {
  Positions inputs;
  Positions outputs;
  std::vector<Pair> pairs = {};
  bool last_position = false;

  auto operator<=>(const ModelUsage&) const = default;
};

namespace {

using detail::StateData;
using Work = std::variant<Stage, Model::Body>;
/// A call's inputs, by their positions in the signature.
using Given = std::vector<std::optional<Array>>;

int rank_in(const Positions& positions, int position) {
  return static_cast<int>(std::ranges::lower_bound(positions, position) - positions.begin());
}

/// For a message: "x", "y".
std::string quoted(const std::vector<std::string>& names) {
  return names.empty() ? "none" : fmt::format("\"{}\"", fmt::join(names, "\", \""));
}

std::string required_names(const std::vector<ModelPort>& ports) {
  std::vector<std::string> names;
  for (const ModelPort& port : ports) {
    if (!port.has_default) names.push_back(port.name);
  }
  return quoted(names);
}

void check_input(const ModelPort& port, const TensorSpec& given) {
  if (given.type != port.type) {
    fail("input \"{}\" must be {}, got {}", port.name, name_of(port.type), name_of(given.type));
  }
  const auto fits = [](const Dimension& declared, std::int64_t size) {
    return declared.index() != 0 || std::get<std::int64_t>(declared) == size;
  };
  if (!port.dims || std::ranges::equal(*port.dims, given.dims, fits)) return;
  std::vector<std::string> declared;
  for (const Dimension& dimension : *port.dims) {
    declared.push_back(std::visit([](const auto& it) { return fmt::to_string(it); }, dimension));
  }
  fail("input \"{}\" must be [{}], got {}", port.name, fmt::join(declared, ", "),
       to_string(given.dims));
}

/// The compiler of a model that is one stage.
Model::Compiler compiler_for(const Signature& signature, Tracer tracer,
                             const ModelOptions& options) {
  if (!tracer) fail("a model needs a tracer");
  std::vector<StageInput> inputs;
  for (const ModelPort& port : signature.inputs) {
    if (port.has_default) fail("input \"{}\" of a traced model cannot have a default", port.name);
    inputs.push_back({port.name, port.open_axes()});
  }
  const auto checked = [tracer = std::move(tracer), ports = signature.outputs](Trace& trace) {
    std::vector<Tensor> results = tracer(trace);
    if (results.size() != ports.size()) {
      fail("the model has {} outputs, but its tracer gave {}", ports.size(), results.size());
    }
    for (std::size_t output = 0; output < ports.size(); ++output) {
      if (results[output].type() == ports[output].type) continue;
      fail("output \"{}\" must be {}, but the tracer gave {}", ports[output].name,
           name_of(ports[output].type), name_of(results[output].type()));
    }
    return results;
  };
  return [inputs, options, ports = signature.outputs, all = std::make_shared<Tracer>(checked)](
             std::span<const int> /*inputs*/, std::span<const int> wanted) -> Work {
    std::vector<StageOutput> outputs;
    for (const int output : wanted) outputs.push_back({ports[output].name, row_major});
    const auto chosen = [all, wanted = Positions(wanted.begin(), wanted.end())](Trace& trace) {
      const std::vector<Tensor> results = (*all)(trace);
      std::vector<Tensor> picked;
      picked.reserve(wanted.size());
      for (const int output : wanted) picked.push_back(results[output]);
      return picked;
    };
    return Stage(inputs, outputs, chosen, options);
  };
}

}  // namespace

struct Model::Data {
  std::shared_ptr<const Signature> shared_signature;  ///< A state knows its model by this.
  Compiler compiler;
  const Signature& signature = *shared_signature;
  std::map<std::string_view, int> input_by_name = {};

  detail::LongMutex compiling = {};
  detail::BriefMutex mutex = {};
  std::map<ModelUsage, Work> works = {};

  Positions required_inputs() const {
    Positions positions;
    for (int input = 0; input < std::ssize(signature.inputs); ++input) {
      if (!signature.inputs[input].has_default) positions.push_back(input);
    }
    return positions;
  }

  Positions outputs_named(const std::vector<std::string>& names,
                          std::span<const Pair> pairs = {}) const {
    Positions positions(names.empty() ? signature.outputs.size() : 0);
    std::iota(positions.begin(), positions.end(), 0);
    for (const std::string& name : std::set(names.begin(), names.end())) {
      const auto port = std::ranges::find(signature.outputs, name, &ModelPort::name);
      if (port == signature.outputs.end()) {
        fail("the model has no output \"{}\"; it gives {}", name,
             required_names(signature.outputs));
      }
      positions.push_back(static_cast<int>(port - signature.outputs.begin()));
      if (std::ranges::count(pairs, positions.back(), &Pair::output) > 0) {
        fail("the output \"{}\" goes to the state, so a call cannot give it", name);
      }
    }
    if (!names.empty()) std::ranges::transform(pairs, std::back_inserter(positions), &Pair::output);
    std::ranges::sort(positions);
    return positions;
  }

  /// Fills in `given`, and returns the positions of those inputs and of the pairs'.
  Positions take_inputs(const Arrays& named, std::span<const Pair> pairs, Given& given) const {
    for (const auto& [name, array] : named) {
      const auto found = input_by_name.find(name);
      if (found == input_by_name.end()) {
        fail("the model has no input \"{}\"; it takes {}", name, required_names(signature.inputs));
      }
      check_input(signature.inputs[found->second], array.spec);
      detail::check_array(array, found->second);
      given[found->second] = array;
    }
    Positions positions;
    std::vector<std::string> missing;
    for (int input = 0; input < std::ssize(given); ++input) {
      const ModelPort& port = signature.inputs[input];
      const bool is_held = std::ranges::binary_search(pairs, input, {}, &Pair::input);
      if (is_held && given[input]) {
        fail("the input \"{}\" comes from the state, so a call cannot bring it", port.name);
      }
      if (is_held || given[input]) {
        positions.push_back(input);
      } else if (!port.has_default) {
        missing.push_back(port.name);
      }
    }
    if (!missing.empty()) fail("missing input {}", quoted(missing));
    return positions;
  }

  Work compile(const ModelUsage& usage) const {
    Work work = compiler(usage.inputs, usage.outputs);
    const auto* const stage = std::get_if<Stage>(&work);
    if (stage == nullptr || (usage.pairs.empty() && !usage.last_position)) return work;
    detail::Adaptation adaptation = {usage.pairs, {}, usage.last_position};
    for (Pair& pair : adaptation.pairs) {
      adaptation.types.push_back(signature.inputs[pair.input].type);
      pair.input = rank_in(usage.inputs, pair.input);
      pair.output = rank_in(usage.outputs, pair.output);
    }
    return adapted(*stage, adaptation);
  }

  const Work& work_for(const ModelUsage& usage) {
    const auto find = [&]() -> const Work* {
      const std::lock_guard lock(mutex);
      const auto found = works.find(usage);
      return found == works.end() ? nullptr : &found->second;
    };
    if (const Work* const work = find()) return *work;
    const std::lock_guard turn(compiling);
    if (const Work* const work = find()) return *work;
    Work work = compile(usage);
    const std::lock_guard lock(mutex);
    return works.emplace(usage, std::move(work)).first->second;
  }

  /// An error says which shapes the caller gave.
  std::vector<Array> perform(const Work& work, std::span<const Array> arrays, const Arrays& named,
                             const Runner& runner, std::string_view doubt) const try {
    const auto* const stage = std::get_if<Stage>(&work);
    return stage != nullptr ? stage->run(arrays, runner) : std::get<Body>(work)(arrays, runner);
  } catch (const Error& error) {
    std::vector<std::string> shapes;
    for (const ModelPort& port : signature.inputs) {
      const auto found = named.find(port.name);
      if (found == named.end()) continue;
      shapes.push_back(fmt::format("\"{}\" {}", port.name, to_string(found->second.spec.dims)));
    }
    if (shapes.empty()) shapes = {"none"};
    throw Error(
        error.code(),
        fmt::format("{}; the inputs are {}{}", error.what(), fmt::join(shapes, ", "), doubt),
        error.refusals());
  }

  Arrays run(const Arrays& inputs, const CallOptions& options, const Runner& runner) try {
    StateData* const state = options.state != nullptr ? &StateData::of(*options.state) : nullptr;
    std::unique_lock<detail::LongMutex> turn;
    ModelUsage usage = {.inputs = {}, .outputs = {}, .last_position = options.last_position};
    if (state != nullptr) {
      if (&state->signature() != &signature) fail("the state belongs to another model");
      turn = std::unique_lock(state->mutex);
      usage.pairs = state->pairs();
    }
    Given given(signature.inputs.size());
    usage.inputs = take_inputs(inputs, usage.pairs, given);
    usage.outputs = outputs_named(options.outputs, usage.pairs);
    const Work& work = work_for(usage);
    const bool is_stage = std::holds_alternative<Stage>(work);

    const StateData::Loan loan =
        state != nullptr ? state->lend(given, is_stage) : StateData::Loan();
    std::vector<Array> arrays;
    arrays.reserve(usage.inputs.size() + 1);
    for (const int input : usage.inputs) arrays.push_back(given[input].value());
    if (loan.is_in_place) arrays.push_back(loan.lengths);
    std::vector<Array> results = perform(work, arrays, inputs, runner, loan.doubt);

    std::vector<Array> kept;
    kept.reserve(usage.pairs.size() + 1);
    for (const Pair& pair : usage.pairs) {
      const int position = rank_in(usage.outputs, pair.output);
      kept.push_back(std::exchange(results.at(position), {}));
    }
    if (loan.is_in_place) kept.push_back(results.back());
    Arrays outputs;
    for (std::size_t position = 0; position < usage.outputs.size(); ++position) {
      if (std::ranges::count(usage.pairs, usage.outputs[position], &Pair::output) > 0) continue;
      Array& result = results.at(position);
      if (usage.last_position && result.spec.rank() == 3 && result.spec.dims[1] > 1) {
        result = detail::copy_of_positions(result, 1, result.spec.dims[1] - 1, 1, 1);
      }
      outputs.emplace(signature.outputs[usage.outputs[position]].name, std::move(result));
    }
    if (state != nullptr) {
      state->check(given, kept);
      state->keep(loan, kept);
    }
    return outputs;
  } catch (...) {
    throw detail::caught_error(ErrorCode::invalid_argument);
  }
};

Dims ModelPort::open_axes() const {
  Dims axes;
  for (int axis = 0; dims && axis < std::ssize(*dims); ++axis) {
    if (std::holds_alternative<std::string>((*dims)[axis])) axes.push_back(axis);
  }
  return axes;
}

Model::Model(const Signature& signature, Tracer tracer, const ModelOptions& options)
    : Model(signature, compiler_for(signature, std::move(tracer), options)) {}

Model::Model(Signature signature, Compiler compiler)
    : data_(new Data{std::make_shared<Signature>(std::move(signature)), std::move(compiler)}) {
  if (data_->signature.outputs.empty()) fail("the model has no outputs");
  for (const ModelPort& port : data_->signature.inputs) {
    const auto position = static_cast<int>(data_->input_by_name.size());
    if (!data_->input_by_name.emplace(port.name, position).second) {
      fail("the model has two inputs named \"{}\"", port.name);
    }
  }
  data_->work_for({data_->required_inputs(), data_->outputs_named({})});
}

Arrays Model::run(const Arrays& inputs, const CallOptions& options) const {
  return data_->run(inputs, options, {});
}

Result<Arrays> Model::try_run(const Arrays& inputs, const CallOptions& options) const noexcept {
  try {
    return run(inputs, options);
  } catch (...) {
    return detail::caught_error(ErrorCode::invalid_argument);
  }
}

std::vector<Plan> Model::plans(const Arrays& inputs, const CallOptions& options) const {
  std::vector<Plan> plans;
  data_->run(inputs, options, [&](const Plan& plan, std::span<const Binding> bindings) {
    plans.emplace_back(plan).run(bindings);
  });
  return plans;
}

Profile Model::profile(const Arrays& inputs, const CallOptions& options) const {
  Profile whole;
  data_->run(inputs, options, [&](const Plan& plan, std::span<const Binding> bindings) {
    Profile part = plan.profile(bindings);
    std::ranges::move(part.steps, std::back_inserter(whole.steps));
    std::ranges::copy(part.seconds, std::back_inserter(whole.seconds));
  });
  return whole;
}

State Model::new_state(const StateOptions& options) const {
  return StateData::wrap(std::make_unique<StateData>(data_->shared_signature, options));
}

const Signature& Model::signature() const { return data_->signature; }

}  // namespace keirin

// A model's edge with its caller: names, declared types and sizes, and the choice of outputs.
#include <fmt/ranges.h>

#include <keirin/model.hpp>
#include <numeric>
#include <set>

#include "src/core/caught.hpp"
#include "src/core/fail.hpp"
#include "src/core/fork.hpp"

namespace keirin {
namespace {

using Positions = std::vector<int>;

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
             std::span<const int> /*inputs*/, std::span<const int> wanted) -> Model::Body {
    std::vector<StageOutput> outputs;
    for (const int output : wanted) outputs.push_back({ports[output].name, row_major});
    const auto chosen = [all, wanted = Positions(wanted.begin(), wanted.end())](Trace& trace) {
      const std::vector<Tensor> results = (*all)(trace);
      std::vector<Tensor> picked;
      picked.reserve(wanted.size());
      for (const int output : wanted) picked.push_back(results[output]);
      return picked;
    };
    return std::bind_front(&Stage::run, Stage(inputs, outputs, chosen, options));
  };
}

}  // namespace

struct Model::Data {
  Signature signature;
  Compiler compiler;
  std::map<std::string_view, int> input_by_name = {};

  detail::LongMutex compiling = {};
  detail::BriefMutex mutex = {};
  std::map<std::pair<Positions, Positions>, Body> bodies = {};

  Positions required_inputs() const {
    Positions positions;
    for (int input = 0; input < std::ssize(signature.inputs); ++input) {
      if (!signature.inputs[input].has_default) positions.push_back(input);
    }
    return positions;
  }

  Positions outputs_named(const std::vector<std::string>& names) const {
    Positions positions(names.empty() ? signature.outputs.size() : 0);
    std::iota(positions.begin(), positions.end(), 0);
    for (const std::string& name : std::set(names.begin(), names.end())) {
      const auto port = std::ranges::find(signature.outputs, name, &ModelPort::name);
      if (port == signature.outputs.end()) {
        fail("the model has no output \"{}\"; it gives {}", name,
             required_names(signature.outputs));
      }
      positions.push_back(static_cast<int>(port - signature.outputs.begin()));
    }
    std::ranges::sort(positions);
    return positions;
  }

  /// Puts the arrays in the signature's order, and gives their positions in it.
  Positions take_inputs(const Arrays& named, std::vector<Array>& arrays) const {
    std::vector<const Array*> given(signature.inputs.size());
    for (const auto& [name, array] : named) {
      const auto found = input_by_name.find(name);
      if (found == input_by_name.end()) {
        fail("the model has no input \"{}\"; it takes {}", name, required_names(signature.inputs));
      }
      check_input(signature.inputs[found->second], array.spec);
      given[found->second] = &array;
    }
    Positions positions;
    std::vector<std::string> missing;
    arrays.reserve(named.size());
    for (int input = 0; input < std::ssize(given); ++input) {
      if (given[input] != nullptr) {
        positions.push_back(input);
        arrays.push_back(*given[input]);
      } else if (!signature.inputs[input].has_default) {
        missing.push_back(signature.inputs[input].name);
      }
    }
    if (!missing.empty()) fail("missing input {}", quoted(missing));
    return positions;
  }

  const Body& body_for(const std::pair<Positions, Positions>& ports) {
    const auto find = [&]() -> const Body* {
      const std::lock_guard lock(mutex);
      const auto found = bodies.find(ports);
      return found == bodies.end() ? nullptr : &found->second;
    };
    if (const Body* const body = find()) return *body;
    const std::lock_guard turn(compiling);
    if (const Body* const body = find()) return *body;
    Body body = compiler(ports.first, ports.second);
    const std::lock_guard lock(mutex);
    return bodies.emplace(ports, std::move(body)).first->second;
  }

  Arrays run(const Arrays& inputs, const CallOptions& options, const Runner& runner) try {
    std::vector<Array> arrays;
    const std::pair ports(take_inputs(inputs, arrays), outputs_named(options.outputs));
    std::vector<Array> results = body_for(ports)(arrays, runner);
    Arrays outputs;
    for (std::size_t position = 0; position < ports.second.size(); ++position) {
      outputs.emplace(signature.outputs[ports.second[position]].name,
                      std::move(results.at(position)));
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
    : data_(new Data{std::move(signature), std::move(compiler)}) {
  if (data_->signature.outputs.empty()) fail("the model has no outputs");
  for (const ModelPort& port : data_->signature.inputs) {
    const auto position = static_cast<int>(data_->input_by_name.size());
    if (!data_->input_by_name.emplace(port.name, position).second) {
      fail("the model has two inputs named \"{}\"", port.name);
    }
  }
  data_->body_for({data_->required_inputs(), data_->outputs_named({})});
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

const Signature& Model::signature() const { return data_->signature; }

}  // namespace keirin

// The `onednn` engine: each of oneDNN's implementations is a config, in oneDNN's own order.
//
// It is the peer in every speed figure, so it gets what a careful user would give it: weights in
// the layout that it asks for, reordered once, and a scratchpad that already exists.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "engines/onednn/needs.hpp"
#include "engines/onednn/notes.hpp"
#include "engines/onednn/recurrent.hpp"
#include "engines/onednn/translation.hpp"

namespace keirin::onednn {
namespace {

using Place = Argument::Place;

/// A fallback, behind Keirin's own engines and ahead of the reference.
constexpr int priority = -10;

/// The primitives that may be able to do each kind of operation, best first.
const std::map<OpKind, std::vector<Translator>>& translators() {
  static const std::map<OpKind, std::vector<Translator>> table = {
      {OpKind::pointwise, {eltwise, eltwise_gradient, binary, reorder, sum}},
      {OpKind::conv, {convolution}},
      {OpKind::conv_data_gradient, {convolution_data_gradient, deconvolution}},
      {OpKind::conv_weight_gradient, {convolution_weight_gradient}},
      {OpKind::matmul, {matmul}},
      {OpKind::pool, {pooling}},
      {OpKind::pool_gradient, {pooling_gradient}},
      {OpKind::softmax, {softmax}},
      {OpKind::softmax_gradient, {softmax_gradient}},
      {OpKind::norm, {normalization}},
      {OpKind::norm_gradient, {normalization_gradient}},
      {OpKind::local_norm, {local_normalization}},
      {OpKind::local_norm_gradient, {local_normalization_gradient}},
      {OpKind::reduce, {reduction}},
      {OpKind::resample, {resampling}},
      {OpKind::resample_gradient, {resampling_gradient}},
      {OpKind::concat, {concat}}};
  return table;
}

struct Copy {
  Argument from;
  Argument to;
};

/// What a config hands on to `build`.
struct Recipe {
  Implementation implementation;
  std::vector<Argument> arguments;
  std::optional<Copy> pack = {};    ///< Weights into the implementation's layout.
  std::optional<Copy> unpack = {};  ///< Their gradient out of it.
  std::optional<Copy> sum = {};     ///< The summand into the result, if they are two buffers.
};

/// oneDNN splits sums by the thread count, which a deterministic problem must not show.
int threads_for(const Problem& problem, int threads) {
  return problem.numerics.deterministic ? 1 : threads;
}

std::vector<Implementation> all_implementations(const Implementation& cursor) {
  std::vector<Implementation> all;
  while (true) {
    dnnl_primitive_desc_t copy = nullptr;
    KEIRIN_DNNL(dnnl_primitive_desc_clone(&copy, cursor.get()));
    all.emplace_back(copy, dnnl_primitive_desc_destroy);
    if (dnnl_primitive_desc_next_impl(cursor.get()) != dnnl_success) break;
  }
  all.back() = cursor;  // A reorder, which has one implementation, does not survive cloning.
  return all;
}

std::string packing_key(const Problem& problem, const Descriptor& layout) {
  const bool transposed = problem.kind() == OpKind::conv_data_gradient;
  return fmt::format("onednn:{}:{}", transposed, key_of(layout));
}

Argument in_workspace(int name, const Descriptor& layout, Config& config) {
  constexpr std::size_t alignment = 64;
  const std::size_t offset = (config.workspace + alignment - 1) / alignment * alignment;
  config.workspace = offset + bytes_of(layout);
  return {name, layout, Place::workspace, offset};
}

/// Nothing, if the implementation wants an operand in a layout that it does not have.
std::optional<Config> config_of(const Translation& translation, const Implementation& chosen) {
  const Problem& problem = translation.problem;
  Config config = {.knobs = {{"impl", name_of(chosen)}}, .notes = notes_of(translation, chosen)};
  Recipe recipe = {chosen, translation.arguments};
  for (Argument& argument : recipe.arguments) {
    if (argument.name >= DNNL_ARG_ATTR_SCALES) continue;  // Attributes have no layout to choose.
    const Descriptor wanted = descriptor_of(chosen, argument.name);
    if (equal(wanted, argument.descriptor)) continue;
    if (argument.name != translation.open_argument) return {};
    const Argument given = argument;
    if (argument.name == DNNL_ARG_WEIGHTS) {
      argument = {argument.name, wanted, Place::packed};
      recipe.pack = {given, argument};
      config.packing = {packing_key(problem, wanted), bytes_of(wanted)};
    } else {
      argument = in_workspace(argument.name, wanted, config);
      recipe.unpack = {argument, given};
    }
  }
  if (const Descriptor scratchpad = descriptor_of(chosen, DNNL_ARG_SCRATCHPAD);
      bytes_of(scratchpad) > 0) {
    recipe.arguments.push_back(in_workspace(DNNL_ARG_SCRATCHPAD, scratchpad, config));
  }
  if (const int slot = translation.summed_slot; slot >= 0) {
    const Descriptor layout = describe(problem.operands[slot].spec);
    recipe.sum = {{.descriptor = layout, .position = std::size_t(slot)},
                  {.descriptor = layout, .position = std::size_t(problem.slot(Role::result))}};
  }
  config.detail = std::move(recipe);
  return config;
}

std::vector<Config> configs_of(const Translation& translation) {
  std::vector<Config> configs;
  for (const Implementation& implementation : all_implementations(translation.implementation)) {
    std::optional<Config> config = config_of(translation, implementation);
    const auto namesake = [&](const Config& earlier) {
      return earlier.knobs[0].value == config->knobs[0].value;
    };
    if (config && std::ranges::none_of(configs, namesake)) configs.push_back(std::move(*config));
  }
  if (configs.empty()) refuse("has no implementation for these layouts");
  return configs;
}

Result<std::vector<Config>> configs(const Request& request) {
  const ThreadLimit limit(threads_for(request.problem, request.threads));
  if (request.problem.kind() == OpKind::recurrent) {
    try {
      return std::vector{recurrent_config(request.problem)};
    } catch (const Error& error) {
      return Error(ErrorCode::unsupported, error.what());
    }
  }
  std::vector<std::string> reasons;
  for (const Translator translate : translators().at(request.problem.kind())) {
    try {
      return configs_of(translate(request.problem));
    } catch (const Error& error) {
      if (reasons.empty() || reasons.back() != error.what()) reasons.emplace_back(error.what());
    }
  }
  return Error(ErrorCode::unsupported, fmt::format("{}", fmt::join(reasons, "; ")));
}

Kernel build(const Request& request, const Config& config) {
  const int most_threads = threads_for(request.problem, request.threads);
  const ThreadLimit limit(most_threads);
  if (request.problem.kind() == OpKind::recurrent)
    return recurrent_kernel(request.problem, config, most_threads);
  const auto& recipe = std::any_cast<const Recipe&>(config.detail);
  const auto call_of = [](const std::optional<Copy>& copy) {
    return copy ? Call::reorder(copy->from, copy->to) : nullptr;
  };
  Kernel kernel;
  kernel.run = [most_threads, summand = recipe.sum ? recipe.sum->from.position : 0,
                sum = call_of(recipe.sum), unpack = call_of(recipe.unpack),
                work = std::make_shared<const Call>(recipe.implementation, recipe.arguments)](
                   const Context& context) {
    const ThreadLimit limit(std::min(context.threads, most_threads));
    if (sum && context.arguments.buffers[summand] != context.arguments.get(Role::result)) {
      sum->run(context);
    }
    work->run(context);
    if (unpack) unpack->run(context);
  };
  if (recipe.pack) {
    kernel.pack = [pack = call_of(recipe.pack)](const Context& context) {
      const ThreadLimit limit(context.threads);
      pack->run(context);
    };
  }
  return kernel;
}

Engine engine() {
  const dnnl_version_t& version = *dnnl_version();
  std::vector<OpKind> ops = {OpKind::recurrent};
  for (const auto& entry : translators()) ops.push_back(entry.first);
  return {
      .name = "onednn",
      .version = fmt::format("{}.{}.{}", version.major, version.minor, version.patch),
      .ops = ops,
      .notes = {Note::runtime_compiled},
      .in_place = {Role::x, Role::dy, Role::extra},
      .needs = engine_needs(),
      .priority = {{.priority = priority}},
      .configs = configs,
      .build = build,
  };
}

}  // namespace
}  // namespace keirin::onednn

KEIRIN_PLUGIN(engines) { engines.push_back(keirin::onednn::engine()); }

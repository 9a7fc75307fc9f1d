#include "engines/cuda/cudnn/heuristics.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>
#include <sstream>

#include "engines/cuda/cudnn/errata.hpp"
#include "engines/cuda/vendor.hpp"

namespace keirin::cuda_plugin::cudnn {
namespace {

/// The first are about the engines that cuDNN would have preferred.
constexpr std::size_t most_reasons = 3;

std::vector<Knob> knobs_of(const Descriptor& config, std::int64_t engine) {
  std::map<int, std::int64_t> by_type;
  for (const Descriptor& choice :
       config.parts(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR,
                    CUDNN_KNOB_TYPE_COUNTS)) {
    const int type =
        choice.read<int>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1).at(0);
    by_type[type] = choice.integer(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
  }
  std::vector<Knob> knobs = {{"engine", std::to_string(engine)}};
  for (const auto& [type, value] : by_type) {
    knobs.push_back({fmt::format("k{}", type), std::to_string(value)});
  }
  return knobs;
}

/// cuDNN multiplies a hidden value by a weight of 0, and adds a mask to a hidden key's score.
bool hides_keys(const Problem& problem) {
  if (!problem.has(Role::query)) return false;
  const auto* gradient = std::get_if<AttentionGradient>(&problem.operation);
  const Causal causal = (gradient ? gradient->forward : problem.as<Attention>()).causal;
  const bool is_last_query = causal == Causal::bottom_right && problem[Role::query].dims[2] == 1;
  return problem.has(Role::mask) || (causal != Causal::none && !is_last_query);
}

std::vector<Note> notes_of(const Descriptor& engine, const Problem& problem) {
  const auto read = [&](Attribute::Name name, cudnnBackendAttributeType_t type) {
    constexpr int most_notes = 32;  // Room for those of later versions.
    const std::vector<int> values = engine.read<int>(name, type, most_notes);
    return std::set(values.begin(), values.end());
  };
  const auto numerics = read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE);
  const auto behaviour = read(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
  const bool attends = problem.has(Role::query);
  const Type type = problem[attends ? Role::query : problem.has(Role::x) ? Role::x : Role::dy].type;
  // A Fourier transform has the faults of Winograd's, and both are held in the data's type.
  const bool transforms = numerics.contains(CUDNN_NUMERICAL_NOTE_WINOGRAD) ||
                          numerics.contains(CUDNN_NUMERICAL_NOTE_FFT);
  const std::pair<Note, bool> facts[] = {
      {Note::winograd, transforms},
      {Note::tf32, type == f32 && numerics.contains(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)},
      {Note::nondeterministic, numerics.contains(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)},
      {Note::reduced_precision,
       numerics.contains(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) ||
           numerics.contains(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) ||
           (transforms && bits_of(type) < bits_of(f32)) || attends},
      {Note::drops_nan, transforms || hides_keys(problem)},
      // It multiplies by the inverse deviation, and saves that in place of the variance.
      {Note::saturates, problem.kind() == OpKind::norm},
      {Note::runtime_compiled, behaviour.contains(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)}};
  std::vector<Note> notes;
  for (const auto& [note, holds] : facts) {
    if (holds) notes.push_back(note);
  }
  return notes;
}

/// cuDNN's complaints are a trace for each engine that it tried, which starts with the cause.
/// Leaves out the engines that are for other GPUs.
std::vector<std::string> causes_in(const std::string& complaints) {
  constexpr std::string_view label = "Reason: ";
  std::vector<std::string> causes;
  std::istringstream lines(complaints);
  bool is_in_trace = false;
  for (std::string line; std::getline(lines, line);) {
    const std::size_t start = line.find(label);
    if (start != std::string::npos && !is_in_trace &&
        line.find("ARCH_MISMATCH") == std::string::npos) {
      causes.push_back(line.substr(start + label.size()));
    }
    is_in_trace = start != std::string::npos;
  }
  return causes;
}

/// Adds the GPU's properties, unless cuDNN can learn them from a handle.
std::vector<Attribute> with_profile(std::vector<Attribute> attributes, Attribute::Name name,
                                    const Target& target) {
  if (target.handle == nullptr) attributes.emplace_back(name, target.gpu.properties);
  return attributes;
}

/// It can do any convolution with any epilogue, and is never fast.
bool is_generic(const Config& config) { return config.knobs.at(0).value == "0"; }

/// Gathers the configs of one graph, and the reasons for those that it does not get.
class Search {
 public:
  Search(const Descriptor& graph, const Problem& problem, const Target& target)
      : graph_(graph), problem_(problem), target_(target) {}

  void ask(cudnnBackendHeurMode_t mode) {
    std::vector<Descriptor> results;
    attempt([&] {
      const Descriptor heuristics(
          CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
          with_profile({{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_},
                        {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode}},
                       CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, target_));
      constexpr auto name = CUDNN_ATTR_ENGINEHEUR_RESULTS;
      results = heuristics.parts(name, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                 heuristics.size_of(name, CUDNN_TYPE_BACKEND_DESCRIPTOR));
    });
    const std::string complaints = last_error();
    if (results.empty()) {
      for (const std::string& cause : causes_in(complaints)) object("cuDNN: " + cause);
    }
    for (const Descriptor& result : results) attempt([&] { consider(result); });
  }

  [[noreturn]] void give_up() const {
    if (reasons_.empty()) refuse("cuDNN has no engine for it");
    refuse(fmt::format("{}", fmt::join(reasons_, "; ")));
  }

  std::vector<Config> configs;

 private:
  void attempt(const std::function<void()>& work) try { work(); } catch (const Error& error) {
    object(error.what());
  }

  void object(const std::string& reason) {
    const bool is_new = std::ranges::count(reasons_, reason) == 0;
    if (is_new && reasons_.size() < most_reasons) reasons_.push_back(reason);
  }

  void consider(const Descriptor& result) {
    const Descriptor engine =
        result.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR).at(0);
    const std::int64_t index = engine.integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    Config config = {.knobs = knobs_of(result, index), .notes = notes_of(engine, problem_)};
    const auto has = [&](Note note) { return std::ranges::count(config.notes, note) != 0; };
    if (has(Note::tf32) && !allows_tf32(problem_))
      refuse("would use TF32, which was not asked for");
    // Attention always rounds its probabilities, as a factor of the second product.
    if (has(Note::reduced_precision) && !problem_.has(Role::query) &&
        problem_.numerics.accumulation == Accumulation::strict) {
      refuse("would reduce the precision of sums, which was not asked for");
    }
    if (const char* fault =
            erratum_for({version(), target_.gpu.architecture, problem_, index, has(Note::tf32)})) {
      refuse(fmt::format("cuDNN {} {}", version(), fault));
    }
    std::string identity;
    for (const Knob& knob : config.knobs) identity += knob.name + "=" + knob.value;
    if (!seen_.insert(identity).second) return;
    config.workspace = result.integer(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE);
    configs.push_back(std::move(config));
  }

  const Descriptor& graph_;
  const Problem& problem_;
  const Target& target_;
  std::set<std::string> seen_;
  std::vector<std::string> reasons_;
};

}  // namespace

std::vector<Config> configs_for(const Descriptor& graph, const Problem& problem,
                                const Target& target) {
  last_error();  // Forgets what an earlier search left.
  Search search(graph, problem, target);
  search.ask(CUDNN_HEUR_MODE_A);
  // A fallback is far slower than a good engine with the epilogue split off.
  if (!search.configs.empty() || problem.epilogue.empty()) search.ask(CUDNN_HEUR_MODE_FALLBACK);
  if (search.configs.empty()) search.give_up();
  if (problem.epilogue.empty()) return search.configs;
  // Splitting leaves the sums in f32, for which only factors of f32 have good engines.
  if (problem[Role::x].type == f32 && std::ranges::all_of(search.configs, is_generic)) {
    refuse("only its generic engine could fuse the epilogue");
  }
  std::ranges::stable_partition(search.configs, std::not_fn(is_generic));
  return search.configs;
}

Descriptor engine_config(const Descriptor& graph, const std::vector<Knob>& knobs,
                         const Target& target) {
  const Descriptor engine(
      CUDNN_BACKEND_ENGINE_DESCRIPTOR,
      with_profile({{CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph},
                    {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, std::stoi(knobs.at(0).value)}},
                   CUDNN_ATTR_ENGINE_DEVICEPROP, target));
  std::vector<Descriptor> choices;
  for (const auto& [name, value] : knobs) {
    if (!name.starts_with('k')) continue;
    choices.push_back(
        {CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR,
         {{CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, std::stoi(name.substr(1))},
          {CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, std::stol(value)}}});
  }
  std::vector<Attribute> attributes = {{CUDNN_ATTR_ENGINECFG_ENGINE, engine}};
  if (!choices.empty()) attributes.emplace_back(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, choices);
  return {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, attributes};
}

}  // namespace keirin::cuda_plugin::cudnn

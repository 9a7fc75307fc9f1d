// keirin run: profiles and times an ONNX model on random inputs.
#include <fmt/format.h>

#include <keirin/onnx.hpp>
#include <keirin/samples.hpp>
#include <numeric>
#include <sstream>

#include "cli/batch/reader.hpp"
#include "cli/commands.hpp"
#include "cli/report/output_file.hpp"
#include "cli/session.hpp"
#include "cli/time/stopwatch.hpp"

namespace keirin::cli {
namespace {

/// Of which the fastest is shown.
constexpr int profiled_runs = 10;

struct RunRequest {
  std::string model;
  std::map<std::string, Dims> sizes;
  double seconds = 1;
  std::string trace;
  Words session_options;
};

void read_option(const std::string& name, const std::string& value, RunRequest& request) {
  if (name == "--shape") {
    const std::size_t equals = value.rfind('=');
    if (equals == 0 || equals == std::string::npos) {
      fail("--shape needs NAME=SIZE, got \"{}\"", value);
    }
    request.sizes[value.substr(0, equals)] = read_dims(value.substr(equals + 1));
  } else if (name == "--seconds") {
    request.seconds = read_real(value);
    if (request.seconds < 0 || std::isinf(request.seconds)) {
      fail("--seconds needs a finite time of 0 or more, got {}", value);
    }
  } else if (name == "--trace") {
    request.trace = value;
  } else {
    request.session_options.push_back(name + "=" + value);
  }
}

/// An option's value follows an equals sign, or is the next argument.
RunRequest read_request(const Words& arguments) {
  const Words names = {"--shape",  "--seconds", "--trace", "--threads",
                       "--effort", "--store",   "--plugin"};
  RunRequest request;
  Words models;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (!word->starts_with("--")) {
      models.push_back(*word);
      continue;
    }
    const std::string name = word->substr(0, word->find('='));
    if (std::ranges::count(names, name) == 0) reject_name("option", name, names, Exit::bad_option);
    const bool is_joined = name != *word;
    if (!is_joined && ++word == arguments.end()) throw UsageError(name + " needs a value");
    read_option(name, is_joined ? word->substr(name.size() + 1) : *word, request);
  }
  if (models.size() != 1) fail("name one model, as in: keirin run model.onnx");
  request.model = models[0];
  return request;
}

Profile fastest_profile(const Model& model, const Arrays& inputs) {
  std::vector<Profile> profiles(profiled_runs);
  for (Profile& each : profiles) each = model.profile(inputs);
  return *std::ranges::min_element(profiles, {}, [](const Profile& each) {
    return std::reduce(each.seconds.begin(), each.seconds.end());
  });
}

double fastest_call(const Model& model, const Arrays& inputs, double seconds) {
  double best = std::numeric_limits<double>::infinity();
  for (double spent = 0; spent <= seconds;) {
    double call = 0;
    timed(call, [&] { model.run(inputs); });
    best = std::min(best, call);
    spent += call;
  }
  return best;
}

void print_arrays(std::string_view kind, const std::vector<ModelPort>& ports, const Arrays& arrays,
                  Console& console) {
  for (const ModelPort& port : ports) {
    if (port.has_default) continue;
    const TensorSpec& spec = arrays.at(port.name).spec;
    console.print(
        fmt::format("{:7} {} {} {}", kind, port.name, name_of(spec.type), to_string(spec.dims)));
  }
}

}  // namespace

Exit run_model(const Words& arguments, Console& console) {
  const RunRequest request = read_request(arguments);
  if (!request.trace.empty()) require_writable(request.trace);
  const Driver driver = {"run", global_options(), {}, "", nullptr};
  const Session session(read_settings(request.session_options, driver), console,
                        {Effort::heuristic, Store::default_path()});

  double loading = 0;
  const Model model = timed(loading, [&] {
    return onnx::load(request.model, {session.runtime(), {.effort = session.effort()}});
  });
  const Signature& signature = model.signature();
  const Arrays inputs = sample_inputs(signature.inputs, request.sizes);
  double first_call = 0;
  std::size_t workspace = 0;
  for (const Plan& plan : timed(first_call, [&] { return model.plans(inputs); })) {
    workspace = std::max(workspace, plan.workspace_bytes());
  }

  const Profile profile = fastest_profile(model, inputs);
  std::ostringstream table;
  table << profile;
  console.print(table.str());
  if (!request.trace.empty()) write_whole_file(request.trace, profile.chrome_trace());
  print_arrays("input", signature.inputs, inputs, console);
  print_arrays("output", signature.outputs, model.run(inputs), console);
  console.print(fmt::format(
      "\nLoaded in {:.2f} s. The first call took {:.2f} s, with {} threads and {:.1f} MiB of "
      "workspace.\n",
      loading, first_call, session.runtime().threads(), workspace * 0x1p-20));
  console.print(fmt::format("{:12} {:9.3f} ms", "keirin",
                            1e3 * fastest_call(model, inputs, request.seconds)));
  return Exit::success;
}

}  // namespace keirin::cli

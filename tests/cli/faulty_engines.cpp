// A plugin of engines that do what the reference engine does, and then one thing wrong.
#include <atomic>
#include <cmath>
#include <keirin/engine.hpp>
#include <keirin/keirin.hpp>

namespace {

using namespace keirin;

/// `run` computes the right result.
using Fault = std::function<void(const Problem&, const Context&, const std::function<void()>& run)>;

/// It ranks below every other engine, so only a filter by name brings it in.
Engine faulty(const std::string& name, const Fault& fault) {
  const std::vector<Engine> engines = Runtime({.threads = 1}).engines();
  Engine engine = *std::ranges::find(engines, "reference", &Engine::name);
  engine.name = "faulty." + name;
  engine.notes = {};
  engine.evaluate = {};
  engine.priority = {{.priority = 1}};
  engine.build = [fault, build = engine.build](const Request& request, const Config& config) {
    return Kernel{
        [=, problem = request.problem, right = build(request, config)](const Context& context) {
          fault(problem, context, [&] { right.run(context); });
        }};
  };
  return engine;
}

/// Changes the result's element at this share of the way from the first to the last.
Fault spoiling(double place, const std::function<double(double)>& spoil) {
  return [=](const Problem& problem, const Context& context, const auto& run) {
    run();
    const TensorSpec& spec = problem[Role::result];
    void* data = context.arguments.get(Role::result);
    const std::int64_t offset = spec.offset_of(place * (spec.elements() - 1));
    write_element(spec.type, data, offset, spoil(read_element(spec.type, data, offset)));
  };
}

/// Makes every element of the result larger by so many times its type's epsilon.
Fault inflating(double steps) {
  return [=](const Problem& problem, const Context& context, const auto& run) {
    run();
    const TensorSpec& spec = problem[Role::result];
    void* data = context.arguments.get(Role::result);
    const double factor = 1 + steps * epsilon_of(spec.type);
    for (std::int64_t position = 0; position < spec.elements(); ++position) {
      const std::int64_t offset = spec.offset_of(position);
      write_element(spec.type, data, offset, factor * read_element(spec.type, data, offset));
    }
  };
}

/// Flips the byte that `target` points to.
Fault touching(const std::function<std::byte*(const Problem&, const Context&)>& target) {
  return [=](const Problem& problem, const Context& context, const auto& run) {
    run();
    *target(problem, context) ^= std::byte{1};
  };
}

std::byte* result_of(const Context& context) {
  return context.arguments.get<std::byte>(Role::result);
}

void leave_one_unwritten(const Problem& problem, const Context& context,
                         const std::function<void()>& run) {
  const TensorSpec& spec = problem[Role::result];
  std::byte* element =
      result_of(context) + spec.offset_of(spec.elements() * 3 / 7) * bits_of(spec.type) / 8;
  const std::vector<std::byte> before(element, element + bits_of(spec.type) / 8);
  run();
  std::ranges::copy(before, element);
}

void no_fault(const Problem& /*problem*/, const Context& /*context*/,
              const std::function<void()>& run) {
  run();
}

void demand_even_weights(const Problem& problem, const Context& context,
                         const std::function<void()>& run) {
  const std::span weights(context.arguments.get<std::int8_t>(Role::w), problem[Role::w].bytes());
  if (std::ranges::all_of(weights, [](int weight) { return weight % 2 == 0; })) run();
}

}  // namespace

KEIRIN_PLUGIN(engines) {
  const auto slightly = [](double value) { return value + 3e-4 * std::max(1.0, std::abs(value)); };
  const auto differently = [runs = std::make_shared<std::atomic<int>>()](double) {
    return ++*runs;
  };
  engines = {
      faulty("none", no_fault),
      faulty("one_element", spoiling(0.6, slightly)),
      faulty("last_element", spoiling(1, slightly)),
      faulty("two_steps", inflating(2)),
      faulty("eight_steps", inflating(8)),
      faulty("unrepeatable", spoiling(0, differently)),
      faulty("unwritten", leave_one_unwritten),
      faulty("throws", [](const Problem&, const Context&,
                          const auto&) { throw Error(ErrorCode::device, "the kernel gave up"); }),
      faulty("overrun", touching([](const Problem& problem, const Context& context) {
               return result_of(context) + problem[Role::result].bytes();
             })),
      faulty("underrun", touching([](const Problem&, const Context& context) {
               return result_of(context) - 1;
             })),
      faulty("after_first_row", touching([](const Problem& problem, const Context& context) {
               return result_of(context) + problem[Role::result].dims.back() * sizeof(float);
             })),
      faulty("input", touching([](const Problem&, const Context& context) {
               return context.arguments.get<std::byte>(Role::x);
             })),
      faulty("workspace", touching([](const Problem&, const Context& context) {
               return context.workspace + 512;
             })),
  };
  engines.back().configs = [](const Request&) { return std::vector<Config>{{.workspace = 64}}; };

  engines.push_back(faulty("only_f32", no_fault));
  engines.back().needs.push_back({"f32 factors", [](const Request& request) {
                                    return !request.problem.has(Role::w) ||
                                           request.problem[Role::x].type == f32;
                                  }});
  engines.push_back(faulty("even_weights", demand_even_weights));
  engines.push_back(faulty("saturating", demand_even_weights));
  engines.back().notes = {Note::saturates};
}

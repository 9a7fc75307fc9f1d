// One layer of ResNet-50: describe it, plan it, run it, and ask why it runs the way it does.
#include <cmath>
#include <iostream>
#include <keirin/keirin.hpp>

namespace kr = keirin;

int main() {
  const std::vector<float> weights(64 * 64 * 3 * 3, 0.5F);
  const std::vector<float> input(64 * 56 * 56, 1.0F);
  std::vector<float> output(64 * 56 * 56);

  kr::Graph graph;
  auto x = graph.input("x", kr::f32, {1, 64, 56, 56}, kr::channels_last);
  auto w = graph.constant("w", kr::f32, {64, 64, 3, 3}, weights.data());
  auto y = graph.output("y", relu(conv(x, w, {.padding = {1, 1}})));

  kr::Runtime runtime;
  kr::Plan plan = runtime.plan(graph);
  plan.run({{x, input.data()}, {y, output.data()}});

  // Every engine, with its rank or why it refused.
  std::cout << runtime.explain(graph);
  // The range is lazy: nothing is built for a candidate until it is planned.
  for (const kr::Candidate& candidate : runtime.candidates(graph, {.workspace_limit = 1 << 20})) {
    std::cout << candidate.tag() << '\n';
  }

  // At a corner, 2 x 2 taps of each of the 64 channels are inside the image.
  const float corner = 2 * 2 * 64 * 0.5F;
  std::cout << "y[0, 0, 0, 0] = " << output[0] << ", expected " << corner << '\n';
  return std::abs(output[0] - corner) < 0.01F ? 0 : 1;
}

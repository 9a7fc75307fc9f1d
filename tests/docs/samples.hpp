// What the docs' C++ samples take for granted.
#pragma once

#include <iostream>
#include <keirin/keirin.hpp>

namespace kr = keirin;

struct Sample {
  std::vector<float> weights = std::vector<float>(std::size_t{64} * 64 * 3 * 3, 0.5F);
  std::vector<float> input = std::vector<float>(std::size_t{64} * 56 * 56, 1.0F);
  std::vector<float> output = std::vector<float>(input.size());
  kr::Graph graph;
  kr::Tensor x = graph.input("x", kr::f32, {1, 64, 56, 56}, kr::channels_last);
  kr::Tensor w = graph.constant("w", kr::f32, {64, 64, 3, 3}, weights.data());
  kr::Tensor y = graph.output("y", relu(conv(x, w, {.padding = {1, 1}})));
  kr::Runtime runtime;
};

inline bool has_gpu() {
  try {
    return kr::cuda() != nullptr;
  } catch (const kr::Error&) {
    return false;
  }
}

/// An error in a sample ends the program.
void check(std::string_view page, auto& sample) {
  const bool can_run = page != "gpu.md" || has_gpu();
  std::cout << "== " << page << (can_run ? "" : ": only compiled, for want of a GPU") << '\n';
  if (can_run) sample.run();
}

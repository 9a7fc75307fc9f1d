// Trains a small CNN to tell which way a line runs across a noisy image. One graph holds the
// forward pass, the gradients and the update, so a training step is one run of one plan.
#include <cmath>
#include <cstdio>
#include <keirin/keirin.hpp>
#include <random>

namespace kr = keirin;

namespace {

constexpr int batch = 32;
constexpr int side = 12;
constexpr int classes = 4;  // Across, down and the two diagonals.
constexpr int steps = 200;
constexpr double learning_rate = 0.2;

struct Batch {
  std::vector<float> images = std::vector<float>(batch * side * side);
  std::vector<float> labels = std::vector<float>(batch * classes);  // One-hot.
};

Batch draw_batch(std::mt19937& random) {
  constexpr int directions[classes][2] = {{0, 1}, {1, 0}, {1, 1}, {1, -1}};
  constexpr int reach = 3;
  Batch drawn;
  std::normal_distribution<float> noise(0, 0.25F);
  std::uniform_int_distribution<int> centre(reach, side - 1 - reach);
  for (float& pixel : drawn.images) pixel = noise(random);
  for (int image = 0; image < batch; ++image) {
    const auto label = random() % classes;
    const int row = centre(random);
    const int column = centre(random);
    const auto [down, across] = directions[label];
    for (int along = -reach; along <= reach; ++along) {
      drawn.images[(image * side + row + along * down) * side + column + along * across] += 1;
    }
    drawn.labels[image * classes + label] = 1;
  }
  return drawn;
}

/// The trainable tensors of a graph, and their values.
class Parameters {
 public:
  Parameters(kr::Graph& graph, std::mt19937& random) : graph_(graph), random_(random) {}

  kr::Tensor add(const std::string& name, const kr::Dims& dims, float mean, float deviation) {
    std::normal_distribution<float> normal;
    for (float& value : values_.emplace_back(dims.product()))
      value = mean + deviation * normal(random_);
    return tensors_.emplace_back(graph_.input(name, kr::f32, dims));
  }

  /// Adds a step of gradient descent, in place, and returns the bindings for both of its ends.
  std::vector<kr::Binding> descend(const kr::Tensor& loss) {
    const std::vector<kr::Tensor> gradients = graph_.gradients({{loss}}, tensors_);
    std::vector<kr::Binding> bindings;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      const kr::Tensor& before = tensors_[i];
      const kr::Tensor after =
          graph_.output("next " + before.name(), before - linear(gradients[i], learning_rate), {},
                        {.alias = before});
      bindings.push_back({before, values_[i].data()});
      bindings.push_back({after, values_[i].data()});
    }
    return bindings;
  }

 private:
  kr::Graph& graph_;
  std::mt19937& random_;
  std::vector<kr::Tensor> tensors_;
  std::vector<std::vector<float>> values_;
};

/// Convolution, batch norm, ReLU and a max pool that halves the image.
kr::Tensor block(Parameters& parameters, const std::string& name, const kr::Tensor& x,
                 int channels) {
  const auto w = parameters.add(name + " weights", {channels, x.dims()[1], 3, 3}, 0, 0.3F);
  const auto scale = parameters.add(name + " scale", {channels}, 1, 0);
  const auto shift = parameters.add(name + " shift", {channels}, 0, 0);
  const auto features =
      batch_norm(conv(x, w, {.padding = {1, 1}}), {.scale = scale, .shift = shift});
  return pool(relu(features), {.window = {2, 2}});
}

kr::Tensor logits_of(Parameters& parameters, const kr::Tensor& images) {
  constexpr int channels = 16;
  const auto features =
      block(parameters, "second", block(parameters, "first", images, 8), channels);
  const auto pooled = reshape(reduce(features, {kr::ReduceMode::mean, {2, 3}}), {batch, channels});
  const auto w = parameters.add("head weights", {channels, classes}, 0, 0.1F);
  return matmul(pooled, w) + parameters.add("head bias", {classes}, 0, 0);
}

kr::Tensor cross_entropy(const kr::Tensor& logits, const kr::Tensor& labels) {
  const auto log_probabilities = softmax(logits, {.form = kr::SoftmaxForm::log});
  return linear(reduce(log_probabilities * labels, {kr::ReduceMode::sum, {0, 1}}), -1.0 / batch);
}

}  // namespace

int main() {
  std::mt19937 random(1);
  kr::Graph graph;
  Parameters parameters(graph, random);
  const auto images = graph.input("images", kr::f32, {batch, 1, side, side});
  const auto labels = graph.input("labels", kr::f32, {batch, classes});
  const auto loss = graph.output("loss", cross_entropy(logits_of(parameters, images), labels));
  const std::vector<kr::Binding> trained = parameters.descend(loss);
  const kr::Plan plan = kr::Runtime().plan(graph);

  float last_loss = 0;
  for (int step = 0; step <= steps; ++step) {
    const Batch data = draw_batch(random);
    std::vector<kr::Binding> bindings = trained;
    bindings.insert(
        bindings.end(),
        {{images, data.images.data()}, {labels, data.labels.data()}, {loss, &last_loss}});
    plan.run(bindings);
    if (step % 20 == 0) std::printf("step %3d  loss %.4f\n", step, last_loss);
  }
  // Each batch is new, so a loss far below that of guessing means that the network has learnt.
  const float guessing = std::log(static_cast<float>(classes));
  return last_loss < guessing / 10 ? 0 : 1;
}

#include "src/plan/pipeline.hpp"

#include <cstring>
#include <memory>
#include <numeric>

#include "src/core/shared_loop.hpp"
#include "src/plan/workspace.hpp"

namespace keirin::detail {
namespace {

constexpr int image_rank = 4;
constexpr int height_axis = 2;

// These were measured with MobileNetV2 and EfficientNet-B0 on Zen 3.

/// Of L2, for a worker's windows together. The rest is for the weights, which each strip reads.
constexpr double window_share = 0.5;
/// The share of a stage's lines that threads may compute twice, or wait for at the end.
constexpr double most_waste = 0.16;
/// For each element between the stages. With more, its way through the caches hardly counts.
constexpr double most_multiply_adds = 128;

std::size_t packed_bytes(const KernelCall& call) {
  const std::optional<Packing>& packing = CandidateData::of(call.candidate).config.packing;
  return packing ? packing->bytes : 0;
}

}  // namespace

LineWindow line_window_of(const KernelCall& call) {
  const Window& window = call.problem().as<Conv>().window;
  return {(window.size[0] - 1) * window.dilation[0] + 1, window.stride[0], window.padding[0]};
}

struct alignas(false_sharing_bytes) Pipeline::Worker {
  std::array<Lines, most_stages> held;  ///< In each of its windows.
};

bool Pipeline::can_feed(const KernelCall& producer, const KernelCall& consumer) {
  if (!producer.kernel->run_lines || !consumer.kernel->run_lines) return false;
  const TensorSpec& result = producer.problem()[Role::result];
  const TensorSpec& x = consumer.problem()[Role::x];
  return producer.problem().kind() == OpKind::conv && consumer.problem().kind() == OpKind::conv &&
         result.rank() == image_rank && x.type == result.type && x.dims == result.dims &&
         bits_of(x.type) >= 8 && x.has_layout(channels_last) && result.has_layout(channels_last);
}

std::optional<Pipeline> Pipeline::of(std::span<const KernelCall* const> stages, int threads,
                                     std::size_t l2_bytes) {
  Pipeline pipeline;
  std::size_t weight_bytes = 0;
  double multiply_adds = 0;
  double elements = 0;
  for (const KernelCall* call : stages) {
    const TensorSpec& result = call->problem()[Role::result];
    const std::int64_t lines = result.dims[0] * result.dims[height_axis];
    const LineWindow window = line_window_of(*call);
    if (pipeline.count_ > 0) {
      const std::int64_t shared = std::max<std::int64_t>(window.span - window.stride, 0);
      const std::int64_t read = pipeline.images_ * pipeline.stages_[pipeline.count_ - 1].height;
      if ((threads - 1) * shared > most_waste * read) return std::nullopt;
      elements += static_cast<double>(call->problem()[Role::x].elements());
    }
    if ((threads - lines % threads) % threads > most_waste * lines) return std::nullopt;
    pipeline.images_ = result.dims[0];
    pipeline.stages_[pipeline.count_++] = {window, result.dims[height_axis],
                                           result.bytes() / lines};
    weight_bytes += packed_bytes(*call);
    multiply_adds += call->problem().multiply_adds();
  }
  const std::int64_t height = pipeline.stages_[pipeline.count_ - 1].height;
  const auto bytes_for = [&](std::int64_t strips) {
    const WindowBytes windows = pipeline.windows_for(strips);
    return std::reduce(windows.begin(), windows.end());
  };
  if (multiply_adds > most_multiply_adds * elements || weight_bytes > l2_bytes ||
      bytes_for(height) > l2_bytes) {
    return std::nullopt;
  }

  // The fewest strips whose windows fit, among those that the threads share evenly.
  const std::int64_t unit = threads / std::gcd<std::int64_t>(pipeline.images_, threads);
  std::int64_t strips = unit;
  while (strips < height && bytes_for(strips) > window_share * l2_bytes) strips += unit;
  pipeline.strips_ = std::min(strips, height);
  pipeline.window_bytes_ = pipeline.windows_for(pipeline.strips_);
  return pipeline;
}

Pipeline::WindowBytes Pipeline::windows_for(std::int64_t strips) const {
  WindowBytes bytes = {};
  std::int64_t lines = (stages_[count_ - 1].height + strips - 1) / strips;
  for (int stage = count_ - 2; stage >= 0; --stage) {
    const LineWindow& window = stages_[stage + 1].window;
    lines = std::min((lines - 1) * window.stride + window.span, stages_[stage].height);
    bytes[stage] = aligned_size(lines * stages_[stage].line_bytes);
  }
  return bytes;
}

Pipeline::Lines Pipeline::read_by(int stage, Lines lines) const {
  const LineWindow& window = stages_[stage].window;
  const std::int64_t height = stages_[stage].height;
  const std::int64_t below = stages_[stage - 1].height;
  const auto at = [&](std::int64_t line, std::int64_t tap) {
    return lines.first / height * below +
           std::clamp<std::int64_t>(line % height * window.stride - window.padding + tap, 0, below);
  };
  return lines.first == lines.end ? Lines{}
                                  : Lines{at(lines.first, 0), at(lines.end - 1, window.span)};
}

void Pipeline::run(const Context& context, const Stages& stages) const {
  std::size_t room = (context.threads + 1) * sizeof(Worker);
  void* memory = alloca(room);
  auto* const workers =
      static_cast<Worker*>(std::align(alignof(Worker), room - sizeof(Worker), memory, room));
  std::uninitialized_value_construct_n(workers, context.threads);
  context.parallel_for(images_ * strips_, [&](std::int64_t strip, int worker) {
    run_strip(strip, worker, workers[worker], stages);
  });
}

void Pipeline::run_strip(std::int64_t strip, int worker, Worker& state,
                         const Stages& stages) const {
  const int last = count_ - 1;
  const auto start_of = [&](std::int64_t index) { return index * stages_[last].height / strips_; };
  std::array<Lines, most_stages> fresh;
  std::array<std::ptrdiff_t, most_stages> shifts{};
  fresh[last] = {start_of(strip), start_of(strip + 1)};
  for (int stage = last - 1; stage >= 0; --stage) {
    const Lines wanted = read_by(stage + 1, fresh[stage + 1]);
    const Lines held = std::exchange(state.held[stage], wanted);
    const auto line_bytes = static_cast<std::ptrdiff_t>(stages_[stage].line_bytes);
    const auto own = static_cast<std::ptrdiff_t>(worker * window_bytes_[stage]);
    fresh[stage] = wanted;
    shifts[stage] = own - wanted.first * line_bytes;
    if (wanted.first < held.first || wanted.first >= held.end) continue;
    fresh[stage].first = std::min(held.end, wanted.end);
    std::byte* const window = stages.windows(stage) + own;
    std::memmove(window, window + (wanted.first - held.first) * line_bytes,
                 (fresh[stage].first - wanted.first) * line_bytes);
  }
  for (int stage = 0; stage <= last; ++stage) {
    if (fresh[stage].first == fresh[stage].end) continue;
    stages.run({stage, fresh[stage].first, fresh[stage].end, stage > 0 ? shifts[stage - 1] : 0,
                shifts[stage], worker});
  }
}

}  // namespace keirin::detail

// Layers of an image, done together a strip at a time.
//
// An inverted residual block expands its input sixfold, filters that depthwise, and projects it
// back. Layer by layer, the two wide tensors pass through L3 and from core to core. As a pipeline,
// a task takes one strip of the last result through all the stages, and the lines between them lie
// in a window of the worker's own, which stays in its L2. With a 3x3 filter:
//
//   strip      expands   keeps     filters and projects
//   first      0..4      -         0..3
//   second     5..8      3, 4      4..7
//
// A worker's strips follow each other, so it keeps the lines that two of them share. Only where it
// starts, or steals a strip, does it compute lines that another worker computes too.
#pragma once

#include <array>

#include "src/plan/call.hpp"

namespace keirin::detail {

/// Line n of a convolution's result reads `span` lines of x, from `n * stride - padding` on.
struct LineWindow {
  std::int64_t span = 1;
  std::int64_t stride = 1;
  std::int64_t padding = 0;
};

/// For a call whose kernel does lines.
LineWindow line_window_of(const KernelCall& call);

class Pipeline {
 public:
  /// A filter, and a stage on either side of it.
  static constexpr int most_stages = 3;

  /// Whether the second call's x is laid out as lines of the first's result, and both do lines.
  static bool can_feed(const KernelCall& producer, const KernelCall& consumer);
  /// Each stage can feed the next. None if that would not pay.
  static std::optional<Pipeline> of(std::span<const KernelCall* const> stages, int threads,
                                    std::size_t l2_bytes);

  /// For each worker, of the lines of this stage's result.
  std::size_t window_bytes(int stage) const { return window_bytes_[stage]; }

  /// Some lines of one stage. Its x and its result lie so many bytes after their usual addresses,
  /// which for those between stages are the addresses of all the workers' windows.
  struct Job {
    int stage;
    std::int64_t first_line;
    std::int64_t end_line;
    std::ptrdiff_t x_shift;
    std::ptrdiff_t result_shift;
    int worker;
  };
  struct Stages {
    virtual void run(const Job& job) const = 0;
    virtual std::byte* windows(int stage) const = 0;

   protected:
    ~Stages() = default;
  };
  void run(const Context& context, const Stages& stages) const;

 private:
  /// Of an image, counted through the batch.
  struct Lines {
    std::int64_t first = 0;
    std::int64_t end = 0;
  };
  struct Stage {
    LineWindow window;
    std::int64_t height = 0;  ///< Of its result.
    std::size_t line_bytes = 0;
  };
  struct Worker;

  using WindowBytes = std::array<std::size_t, most_stages>;

  /// For so many strips in each image.
  WindowBytes windows_for(std::int64_t strips) const;
  /// Those of the stage before that these lines of a stage read. They are within one image.
  Lines read_by(int stage, Lines lines) const;
  void run_strip(std::int64_t strip, int worker, Worker& state, const Stages& stages) const;

  std::array<Stage, most_stages> stages_;
  WindowBytes window_bytes_ = {};
  int count_ = 0;
  std::int64_t images_ = 0;
  std::int64_t strips_ = 0;  ///< In each image.
};

}  // namespace keirin::detail

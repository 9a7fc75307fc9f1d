// The launches that solve one problem, and the workspace that they share.
#pragma once

#include <keirin/engine.hpp>

#include "engines/cuda/kernels/bad_index.hpp"
#include "engines/cuda/kernels/launch.hpp"
#include "engines/cuda/kernels/space.hpp"

namespace keirin::cuda_plugin::kernels {

/// The least power of two that reaches `wanted`, up to `limit`.
inline int team_size(std::int64_t wanted, int limit = block_threads) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(wanted, 1, limit)));
}

class Schedule {
 public:
  explicit Schedule(BadIndex bad_index) : bad_index_(std::move(bad_index)) {}

  std::int64_t* bad_index_word() const { return bad_index_.word(); }

  template <class Body>
  void add(const Body& body, std::int64_t blocks) {
    if (blocks > INT32_MAX) throw Error(ErrorCode::unsupported, "needs fewer than 2^31 blocks");
    if (blocks == 0) return;
    launches_.emplace_back([body, blocks](const Context& context) {
      Body bound = body;
      bound.for_each_view([&](View& view) { bind(view, context); });
      launch(bound, blocks, context.stream);
    });
  }

  template <class Body>
  void add_threads(const Body& body, std::int64_t threads) {
    add(body, ceil_div(threads, block_threads));
  }

  /// Room for an f32 tensor that is dense along the axes of `order`, and repeats along the others.
  Strided reserve(const Dims& dims, const Dims& order) {
    Strided tensor{.slot = View::workspace, .start = floats_};
    std::int64_t elements = 1;
    for (int place = order.size() - 1; place >= 0; --place) {
      tensor.strides[order[place]] = elements;
      elements *= dims[order[place]];
    }
    floats_ += ceil_div(elements, lanes) * lanes;
    return tensor;
  }

  std::size_t workspace_bytes() const { return floats_ * sizeof(float); }

  void operator()(const Context& context) const {
    for (const auto& queue : launches_) queue(context);
  }

 private:
  static void bind(View& view, const Context& context) {
    constexpr std::uintptr_t widest_access = 16;
    if (!view.present()) return;
    view.data =
        view.slot == View::workspace ? context.workspace : context.arguments.buffers[view.slot];
    view.packed = view.packed && reinterpret_cast<std::uintptr_t>(view.data) % widest_access == 0;
  }

  BadIndex bad_index_;
  std::vector<std::function<void(const Context&)>> launches_;
  std::int64_t floats_ = 0;
};

// Each kind of problem. They throw what they refuse.
void schedule_pointwise(Schedule& schedule, const Problem& problem);
void schedule_concat(Schedule& schedule, const Problem& problem);
void schedule_gather(Schedule& schedule, const Problem& problem);
void schedule_pad(Schedule& schedule, const Problem& problem);
void schedule_reduce(Schedule& schedule, const Problem& problem);
void schedule_softmax(Schedule& schedule, const Problem& problem);
void schedule_softmax_gradient(Schedule& schedule, const Problem& problem);
void schedule_norm(Schedule& schedule, const Problem& problem);
void schedule_norm_gradient(Schedule& schedule, const Problem& problem);
void schedule_pool(Schedule& schedule, const Problem& problem);
void schedule_resample(Schedule& schedule, const Problem& problem);
void schedule_matmul(Schedule& schedule, const Problem& problem);
void schedule_conv(Schedule& schedule, const Problem& problem);
void schedule_attention(Schedule& schedule, const Problem& problem);
void schedule_attention_gradient(Schedule& schedule, const Problem& problem);

}  // namespace keirin::cuda_plugin::kernels

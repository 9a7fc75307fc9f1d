// The kernels whose every output comes from one element of x: pointwise chains, copies,
// conversions, the parts of a concat, and gather.
#pragma once

#include "engines/cuda/kernels/device/chain.hpp"
#include "engines/cuda/kernels/device/scalars.hpp"

namespace keirin::cuda_plugin::kernels {

/// x, in which an index may choose the coordinate along one axis.
struct Source {
  View x = {};
  View indices = {};
  std::int64_t extent = 0;  ///< Of x along that axis.
  std::int64_t stride = 0;
  std::int64_t* bad_index = nullptr;  ///< The word of a `BadIndex`.

  /// Negative if there is no such element, which then counts as zero.
  KEIRIN_DEVICE std::int64_t offset(std::int64_t position) const {
    if (!x.present()) return -1;
    const std::int64_t offset = x.offset(position);
    if (!indices.present()) return offset;
    const std::int64_t place = indices.offset(position);
    const std::int64_t index = indices.type == s64 ? in_memory<std::int64_t>(indices.data, place)
                                                   : in_memory<std::int32_t>(indices.data, place);
    if (-extent <= index && index < extent)
      return offset + (index < 0 ? index + extent : index) * stride;
    *bad_index = std::max(index, INT64_MIN + 1);
    return -1;
  }

  void for_each_view(const auto& visit) {
    visit(x);
    visit(indices);
  }
};

/// The runs that a thread loads before it works on the first. With 16-bit elements, one each would
/// not keep the memory busy.
inline constexpr int runs_in_flight = 2;

/// Calls `finish(run, x)` for this thread's share of the runs, with x as `fetch_run(run)` gave it.
template <class Fetch, class Finish>
KEIRIN_DEVICE void stream(const Block& block, const Runs& runs, const Fetch& fetch_run,
                          const Finish& finish) {
  block.each([&](int thread) {
    const std::int64_t first = block.index * (runs_in_flight * block_threads) + thread;
    std::array<Run, runs_in_flight> own = {};
    std::array<Bits, runs_in_flight> fetched = {};
    KEIRIN_UNROLL
    for (int turn = 0; turn < runs_in_flight; ++turn) {
      if (first + turn * block_threads >= runs.count) break;
      own[turn] = runs[first + turn * block_threads];
      fetched[turn] = fetch_run(own[turn]);
    }
    KEIRIN_ROLL
    for (int turn = 0; turn < runs_in_flight && own[0].count > 0; ++turn) {
      finish(take_first(own), take_first(fetched));
    }
  });
}

struct VectorMap {
  Runs runs;
  Source source;
  Output output;

  KEIRIN_DEVICE void operator()(const Block& block) const {
    const auto fetch_run = [&](Run run) {
      const std::int64_t offset = source.offset(run.position);
      return offset < 0 ? Bits{} : fetch(source.x, offset, run.count);
    };
    stream(block, runs, fetch_run,
           [&](Run run, const Bits& x) { output.finish(run, widen(source.x, x)); });
  }

  void for_each_view(const auto& visit) {
    source.for_each_view(visit);
    output.for_each_view(visit);
  }
};

/// For an x whose innermost axis is not the result's. A block takes a square tile through shared
/// memory, so that it both reads and writes along lines. The positions of x are in the order
/// [plane, across, down], and those of the result in the order [plane, down, across].
struct Transposition {
  static constexpr int side = 64;
  /// With four threads to a line and one word of padding, no two of a warp use the same bank.
  static constexpr int line_threads = block_threads / side;
  static constexpr int turns = side / (line_threads * lanes);
  using Tile = std::array<std::array<float, side + 1>, side>;

  std::int64_t down;
  std::int64_t across;
  Radix tiles_down;
  Radix tiles_across;
  View x;
  Output output;

  KEIRIN_DEVICE void operator()(const Block& block) const {
    std::int64_t plane = block.index;
    const std::int64_t left = tiles_across.peel(plane) * side;
    const std::int64_t top = tiles_down.peel(plane) * side;
    const auto run_at = [&](std::int64_t line, std::int64_t lines, std::int64_t first,
                            std::int64_t length) {
      const int count = line < lines ? std::min<std::int64_t>(length - first, +lanes) : 0;
      return Run{(plane * lines + line) * length + first, count};
    };
    const auto start = [](int thread, int turn) {
      return (turn * line_threads + thread % line_threads) * lanes;
    };
    const Tile& tile = block.share<Tile>([&](int thread, Tile& shared) {
      const int line = thread / line_threads;
      std::array<Bits, turns> fetched = {};
      KEIRIN_UNROLL
      for (int turn = 0; turn < turns; ++turn) {
        const Run run = run_at(left + line, across, top + start(thread, turn), down);
        if (run.count > 0) fetched[turn] = fetch(x, run);
      }
      KEIRIN_UNROLL
      for (int turn = 0; turn < turns; ++turn) {
        const Vector values = widen(x, fetched[turn]);
        KEIRIN_UNROLL
        for (int lane = 0; lane < lanes; ++lane) {
          shared[line][start(thread, turn) + lane] = values[lane];
        }
      }
    });
    block.each([&](int thread) {
      const int line = thread / line_threads;
      KEIRIN_ROLL
      for (int turn = 0; turn < turns; ++turn) {
        const int first = start(thread, turn);
        const Run run = run_at(top + line, down, left + first, across);
        if (run.count <= 0) break;
        output.finish(run, vector_of([&](int lane) { return tile[first + lane][line]; }));
      }
    });
  }

  void for_each_view(const auto& visit) {
    visit(x);
    output.for_each_view(visit);
  }
};

/// An element for each thread, of any type: for steps that are not in f32, booleans, 64-bit and
/// 4-bit types, scales that cover groups, and chains too long for `VectorChain`.
struct ScalarMap {
  /// The longest epilogue, after the steps that dequantise or take a norm's gradient.
  using Steps = Chain<double, 2 * max_epilogue_steps + 6, max_epilogue_steps + 8>;

  std::int64_t elements;
  Source source;
  Steps chain;
  View result;
  /// If 0 or 1, only offsets of this parity are written: 4-bit results take two launches.
  int parity = -1;

  KEIRIN_DEVICE void operator()(const Block& block) const {
    block.each([&](int thread) {
      const std::int64_t position = block.index * block_threads + thread;
      if (position >= elements) return;
      if (parity >= 0 && (result.offset(position) & 1) != parity) return;
      const std::int64_t offset = source.offset(position);
      const Scalar x = offset < 0 ? Scalar() : Scalar::read(source.x, offset);
      const auto read = [&](const View& view) { return Scalar::read(view, view.offset(position)); };
      const auto step = [](const auto&... arguments) { return evaluate(arguments...); };
      chain.apply(x, read, step).write(result, position);
    });
  }

  void for_each_view(const auto& visit) {
    source.for_each_view(visit);
    chain.for_each_view(visit);
    visit(result);
  }
};

}  // namespace keirin::cuda_plugin::kernels

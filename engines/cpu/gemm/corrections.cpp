#include "engines/cpu/gemm/corrections.hpp"

#include <cstring>

#include "engines/cpu/prepared.hpp"

namespace keirin::engines {
namespace {

/// The share of steps with a correction beyond which widening both factors to 16 bits is quicker.
constexpr double most_corrections = 0.2;
/// The most that two weights may add up to: 255 times this just fits in 16 bits.
constexpr int largest_pair = 128;

/// Moves what could saturate to `correction`, and tells whether there was any.
bool move_excess(std::span<std::int8_t> weights, std::int8_t* correction) {
  bool moved = false;
  for (std::size_t second = 1; second < weights.size(); second += 2) {
    if (std::abs(weights[second - 1] + weights[second]) <= largest_pair) continue;
    if (!std::exchange(moved, true)) std::memset(correction, 0, weights.size());
    std::swap(correction[second], weights[second]);
  }
  return moved;
}

}  // namespace

CorrectionTable::CorrectionTable(std::int64_t offset, std::int64_t batches, std::int64_t columns,
                                 std::int64_t steps, const TileKernels& kernels)
    : kernels_(kernels),
      batches_(batches),
      vectors_(ceil_div(columns, kernels.lanes)),
      steps_(steps),
      capacity_(1 + static_cast<std::int64_t>(most_corrections * batches * vectors_ * steps)),
      weights_at_(round_up(offset, cache_line)),
      starts_at_(weights_at_ + capacity_ * kernels.lanes * left_step_bytes),
      steps_at_(starts_at_ + (batches * vectors_ + 1) * sizeof(std::int64_t)),
      fits_at_(steps_at_ + capacity_ * sizeof(std::uint32_t)) {}

void CorrectionTable::extract(std::byte* packed) const {
  const std::int64_t vector_bytes = kernels_.lanes * left_step_bytes;
  const std::int64_t panel_vectors = kernels_.panel_columns / kernels_.lanes;
  auto* const bytes = reinterpret_cast<std::int8_t*>(packed);
  auto* const starts = reinterpret_cast<std::int64_t*>(packed + starts_at_);
  auto* const steps = reinterpret_cast<std::uint32_t*>(packed + steps_at_);
  std::int64_t count = 0;
  starts[0] = 0;
  for (std::int64_t index = 0; index < batches_ * vectors_; ++index) {
    const std::int64_t vector = index % vectors_;
    const std::int64_t panel =
        index / vectors_ * ceil_div(vectors_, panel_vectors) + vector / panel_vectors;
    for (std::int64_t step = 0; step < steps_ && count < capacity_; ++step) {
      const std::span weights(bytes + (panel * steps_ + step) * kernels_.panel_step_bytes +
                                  vector % panel_vectors * vector_bytes,
                              vector_bytes);
      if (move_excess(weights, bytes + weights_at_ + count * vector_bytes)) steps[count++] = step;
    }
    starts[index + 1] = count;
  }
  bytes[fits_at_] = count < capacity_;
}

void CorrectionTable::add_back(const std::byte* packed, std::int64_t batch, const Rect& rect,
                               Block block) const {
  const std::int64_t terms = kernels_.step_depth;
  for (std::int64_t column = 0; column < rect.columns; ++column) {
    const Corrections own = at(packed, batch, rect.column + column);
    const std::uint32_t* const end = own.steps + own.starts[1];
    for (const auto* step = std::lower_bound(own.steps + own.starts[0], end, rect.row / terms);
         step != end && *step * terms < rect.row + rect.rows; ++step) {
      const std::byte* const weights =
          own.weights + ((step - own.steps) * kernels_.lanes + column % kernels_.lanes) * terms;
      const std::int64_t first = *step * terms - rect.row;
      for (std::int64_t term = 0; term < std::min(terms, rect.rows - first); ++term) {
        block.row(first + term)[column] += static_cast<std::int8_t>(weights[term]);
      }
    }
  }
}

Corrections CorrectionTable::at(const std::byte* packed, std::int64_t batch,
                                std::int64_t column) const {
  const auto* const starts = reinterpret_cast<const std::int64_t*>(packed + starts_at_);
  return {starts + batch * vectors_ + column / kernels_.lanes,
          reinterpret_cast<const std::uint32_t*>(packed + steps_at_), packed + weights_at_};
}

Config corrected_if_few(const Config& corrected, const Config& otherwise) {
  // The fallback packs over the table, so its last byte is copied to where both packings have
  // ended.
  const std::size_t fits_at = corrected.packing->bytes - 1;
  const std::size_t choice_at = std::max(corrected.packing->bytes, otherwise.packing->bytes);
  Config config = corrected;
  config.workspace = std::max(corrected.workspace, otherwise.workspace);
  config.packing->key += " or " + otherwise.packing->key;
  config.packing->bytes = choice_at + 1;
  config.detail = Recipe([=, first = recipe_of(corrected),
                          second = recipe_of(otherwise)](const Request& request) {
    const auto kernels =
        std::make_shared<const std::array<Kernel, 2>>(std::array{first(request), second(request)});
    const auto chosen = [&](auto function) {
      return [=](const Context& context, auto... part) {
        const bool fits = static_cast<const std::uint8_t*>(context.packed)[choice_at] != 0;
        ((*kernels)[fits ? 0 : 1].*function)(context, part...);
      };
    };
    const auto pack = [=](const Context& context) {
      auto* const packed = static_cast<std::uint8_t*>(context.packed);
      kernels->front().pack(context);
      packed[choice_at] = packed[fits_at];
      if (packed[choice_at] == 0) kernels->back().pack(context);
    };
    Kernel kernel{.run = chosen(&Kernel::run), .pack = pack};
    const auto take_if_both_have = [&](auto function) {
      if (!(kernels->front().*function) || !(kernels->back().*function)) return;
      kernel.*function = chosen(function);
    };
    take_if_both_have(&Kernel::unpack);
    take_if_both_have(&Kernel::run_share);
    take_if_both_have(&Kernel::run_lines);
    return kernel;
  });
  return config;
}

}  // namespace keirin::engines

// Matmul of floats with 4-bit or 8-bit weights, which stay that narrow in memory. A few
// rows decode them in registers. More rows share a block of floats, unpacked for the tile. Both
// read one packing, so a model's prompt and its later steps need one copy of the weights.
#include <numeric>

#include "engines/cpu/gemm/left_factors.hpp"
#include "engines/cpu/matmul/quantized_weights.hpp"
#include "engines/cpu/matmul/thin_product.hpp"
#include "engines/cpu/prepared.hpp"

namespace keirin::engines {
namespace {

/// Decoding again for each tile of rows costs more than unpacking once, beyond this.
constexpr std::int64_t most_decoded_rows = 8;
/// A group is whole words.
constexpr std::int64_t shortest_group = 8;
/// Picking up and putting down the sums takes too much of a shorter run of the depth.
constexpr std::int64_t shortest_block = 32;
/// Long, since a strip streams best from end to end.
constexpr std::int64_t most_decoded_depth = 16384;

static_assert(ThinProduct::depth_unit % QuantizedWeights::longest_group == 0);

bool decodes(const Matrices& matrices) {
  return matrices.rows <= most_decoded_rows && !has_invariant_rows(matrices.problem);
}

class DecodedProduct : public ThinProduct {
 public:
  DecodedProduct(const Matrices& matrices, InstructionSet set, const Request& request)
      : DecodedProduct(matrices, QuantizedWeights(matrices, set), request) {}

  std::optional<Packing> packing() const { return weights_.packing(); }
  void pack(const Context& context) const { weights_.pack(context); }
  static bool is_lossless() { return true; }
  void unpack(const Context& context) const { weights_.unpack(context); }

 private:
  DecodedProduct(const Matrices& matrices, const QuantizedWeights& weights, const Request& request)
      : ThinProduct(matrices, Role::x,
                    {weights.strip_columns(), most_decoded_depth, weights.room_floats()}, request),
        weights_(weights) {}

  void add_products(const Context& context, const Piece& piece) const override {
    for (std::int64_t at = 0; at < piece.columns.size(); at += weights_.strip_columns()) {
      const Strip strip =
          weights_.strip(context, piece.batch, piece.depth, piece.columns.begin + at, piece.room);
      weights_.kernels().multiply(piece.left, rows(), strip,
                                  {piece.sums.data + at, piece.sums.pitch});
    }
  }

  QuantizedWeights weights_;
};

class UnpackedPanels : public RightFactor {
 public:
  UnpackedPanels(const Matrices& matrices, InstructionSet set)
      : weights_(matrices, set),
        panel_columns_(tile_kernels(set).panel_columns),
        block_depth_(std::gcd(matrices.depth, QuantizedWeights::longest_group)),
        panel_bytes_(spread_pitch(block_depth_ * panel_columns_ * float_bytes)) {}

  std::optional<Packing> packing() const override { return weights_.packing(); }
  void pack(const Context& context) const override { weights_.pack(context); }
  bool is_lossless() const override { return true; }
  void unpack(const Context& context) const override { weights_.unpack(context); }

  void set_terms(BlockingTerms& terms) const override {
    terms.packs_columns = true;
    terms.column_cycles = copying_cycles;
    terms.most_steps = block_depth_;  // It divides the depth, so every block is whole groups.
  }

  void reserve(const Blocking& blocking, Scratch& scratch) override {
    panels_at_ = scratch.reserve(blocking.most_columns() / panel_columns_ * panel_bytes_);
  }

  RightBlock panels(const Task& task, const DepthBlock& block) const override {
    for (std::int64_t at = 0; at < task.columns.size(); at += weights_.strip_columns()) {
      float* const panel = task.at<float>(panels_at_ + at / panel_columns_ * panel_bytes_);
      weights_.kernels().unpack(
          weights_.strip(task.context, task.batch, block.steps, task.columns.begin + at, nullptr),
          {panel + at % panel_columns_, panel_columns_});
    }
    return {{task.at(panels_at_), panel_columns_ * float_bytes, panel_bytes_}};
  }

 private:
  QuantizedWeights weights_;
  std::int64_t panel_columns_;
  std::int64_t block_depth_;
  std::int64_t panel_bytes_;
  std::int64_t panels_at_ = 0;
};

std::vector<Config> configs(const Request& request) {
  const Matrices matrices(request.problem);
  const InstructionSet set = instruction_set_of(request.device);
  if (decodes(matrices) || !matrices.has_constant_weights()) {
    return {prepared<DecodedProduct>(matrices, set, request)};
  }
  return {contraction(
      {.problem = matrices.problem,
       .result_axes = matrices.result_axes,
       .shape = matrices.shape_for(tile_kernels(set)),
       .arithmetic = Arithmetic::floats,
       .left = matrix_rows(matrices.problem, Role::x, matrices.x_axes, set, Arithmetic::floats),
       .right = std::make_unique<UnpackedPanels>(matrices, set)},
      request)};
}

/// The tile has no narrow form for these, and dequantises them on every run.
bool has_grouped_scales(const Request& request) {
  const Matrices matrices(request.problem);
  return matrices.problem.has(Role::w_scale) &&
         (decodes(matrices) ||
          (matrices.has_constant_weights() && matrices.depth % shortest_block == 0));
}

/// Otherwise the tile's narrow forms win: they are larger, but take less work to widen.
bool is_bound_by_reading(const Request& request) {
  const std::int64_t rows = Matrices(request.problem).rows;
  const bool cached = request.problem[Role::w].bytes() <= request.device.l3_bytes;
  return QuantizedWeights::group_depth(request.problem) >= shortest_block &&
         !has_invariant_rows(request.problem) && rows <= (cached ? 1 : most_decoded_rows / 2);
}

}  // namespace

Engine cpu_matmul_weight_only() {
  return {.name = "cpu.matmul.weight_only",
          .ops = {OpKind::matmul},
          .in_place = {Role::extra},
          .needs = QuantizedWeights::needs(shortest_group),
          .priority = {{"grouped scales", has_grouped_scales, 70},
                       {"one row, or a few against uncached weights", is_bound_by_reading, 70},
                       {.priority = 40}},
          .configs = configs,
          .build = take_prepared};
}

}  // namespace keirin::engines

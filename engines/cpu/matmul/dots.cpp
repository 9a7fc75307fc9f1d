// Matmul as dot products, for a large factor that runs along the depth in memory and meets only a
// few lines of the other: the tile would have to transpose it, or would leave most lanes idle.
// Few columns are computed as the few rows of the transposed product.
#include "engines/cpu/matmul/dots.hpp"

#include <keirin/needs.hpp>

#include "engines/cpu/gemm/quantization.hpp"
#include "engines/cpu/matmul/dot_kernels.hpp"
#include "engines/cpu/matmul/thin_product.hpp"
#include "engines/cpu/prepared.hpp"
#include "engines/cpu/simd/at_most.hpp"

namespace keirin::engines {
namespace {

/// Beyond this many rows, transposing the other factor for the tile costs little.
constexpr std::int64_t most_rows = 32;
/// Shorter sums do not repay adding up the lanes of a vector.
constexpr std::int64_t least_depth_for_each_row = 4;
/// Lines are cut to this length, at which those of a tile stay in L2 while the rows go by.
constexpr std::int64_t most_depth = 4096;

/// A product with its shorter side as the rows, and the depth as the columns of both factors.
struct Oriented {
  explicit Oriented(const Problem& matmul) : matrices(matmul) {
    std::swap(matrices.w_axes.rows, matrices.w_axes.columns);
    if (matrices.rows <= matrices.columns) return;
    std::swap(left, right);
    std::swap(matrices.x_axes, matrices.w_axes);
    std::swap(matrices.rows, matrices.columns);
    std::swap(matrices.result_axes.rows, matrices.result_axes.columns);
  }

  bool suits_dots() const {
    return matrices.depth >= least_depth_for_each_row * matrices.rows &&
           Walk(matrices.problem[right], matrices.w_axes.columns).stride() == 1;
  }

  Matrices matrices;
  Role left = Role::x;
  Role right = Role::w;
};

class DotProducts : public ThinProduct {
 public:
  DotProducts(const Oriented& product, InstructionSet set, const Request& request)
      : ThinProduct(product.matrices, product.left,
                    {dot_tile_columns, most_depth,
                     dot_tile_columns * std::min(most_depth, product.matrices.depth)},
                    request),
        role_(product.right),
        right_(product.matrices.problem, role_, product.matrices.w_axes.stacked(), set),
        columns_(product.matrices.columns),
        in_place_(!right_.quantized() && right_.grid().columns().stride() == 1 &&
                  dot_kernel(right_.grid().type(), set)),
        kernel_(dot_kernel(in_place_ ? right_.grid().type() : f32, set)) {}

 private:
  void add_products(const Context& context, const Piece& piece) const override {
    const Grid& grid = right_.grid();
    LineProducts products{.left = piece.left, .rows = rows(), .depth = piece.depth.size()};
    for (std::int64_t done = 0; done < piece.columns.size(); done += products.columns) {
      const std::int64_t line = piece.batch * columns_ + piece.columns.begin + done;
      products.columns = std::min(piece.columns.size() - done,
                                  in_place_ ? grid.rows().run(line) : dot_tile_columns);
      products.sums = {piece.sums.data + done, piece.sums.pitch};
      if (in_place_) {
        products.right = context.arguments.get<std::byte>(role_) +
                         grid.offset(line, piece.depth.begin) * bits_of(grid.type()) / 8;
        products.right_pitch = grid.rows().stride();
      } else {
        right_.load(context.arguments, {line, products.columns, piece.depth.begin, products.depth},
                    {piece.room, products.depth});
        products.right = piece.room;
        products.right_pitch = products.depth;
      }
      kernel_(products);
    }
  }

  Role role_;
  Source right_;
  std::int64_t columns_;
  bool in_place_;
  DotKernel kernel_;
};

std::int64_t shorter_side(const Problem& matmul) { return Oriented(matmul).matrices.rows; }

bool has_few_columns(const Request& request) {
  const Oriented product(request.problem);
  return product.suits_dots() && !has_invariant_rows(request.problem) &&
         dots_beat_the_tile(product.matrices.depth, request.problem[Role::result].dims.back(),
                            request.device);
}

bool has_changing_transposed_weights(const Request& request) {
  const Oriented product(request.problem);
  return product.right == Role::w && !product.matrices.has_constant_weights() &&
         product.suits_dots();
}

std::vector<Config> configs(const Request& request) {
  return {prepared<DotProducts>(Oriented(request.problem), instruction_set_of(request.device),
                                request)};
}

}  // namespace

Engine cpu_matmul_dots() {
  return {
      .name = "cpu.matmul.dots",
      .ops = {OpKind::matmul},
      .in_place = {Role::extra},
      .needs = {needs::single_precision(), needs::type(Role::x, {f32, bf16, f16}),
                room_for_scales(), at_most(most_rows, "rows or columns", shorter_side)},
      .priority = {{"few columns", has_few_columns, 60},
                   {"few rows, changing transposed weights", has_changing_transposed_weights, 60},
                   {.priority = 30}},
      .configs = configs,
      .build = take_prepared};
}

}  // namespace keirin::engines

// Matmul of wide integers, whose products and sums wrap. Bytes have faster instructions, and go on
// the contraction tile.
//
// A task is a block of the result, whose sums stay in L1 while it goes through the depth. Four rows
// by two vectors of them are in registers at a time.
#include "engines/cpu/matmul/matrices.hpp"
#include "engines/cpu/prepared.hpp"
#include "engines/cpu/simd/typed_source.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/matmul/integers.cpp"
#include <hwy/foreach_target.h>

#include "engines/cpu/simd/unroll-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

/// The sums are readable and writable to the end of a vector, and the right factor is not.
template <class T, int Height, int Width>
HWY_INLINE void add_tile(ConstBlock left, ConstBlock right, Block sums, std::int64_t depth,
                         std::int64_t columns) {
  constexpr hn::ScalableTag<T> tag;
  constexpr std::int64_t count = hn::MaxLanes(tag);
  hn::Vec<decltype(tag)> totals[Height][Width];
  const auto total_at = [&](int r, int v) { return reinterpret_cast<T*>(sums.row(r)) + v * count; };
  KEIRIN_UNROLL
  for (int at = 0; at < Height * Width; ++at) {
    totals[at / Width][at % Width] = hn::LoadU(tag, total_at(at / Width, at % Width));
  }
  for (std::int64_t term = 0; term < depth; ++term) {
    KEIRIN_UNROLL
    for (int v = 0; v < Width; ++v) {
      const T* from = reinterpret_cast<const T*>(right.row(term)) + v * count;
      const auto factors = Width > 1 ? hn::LoadU(tag, from) : hn::LoadN(tag, from, columns);
      KEIRIN_UNROLL
      for (int r = 0; r < Height; ++r) {
        T factor;
        hwy::CopyBytes<sizeof(T)>(reinterpret_cast<const T*>(left.row(r)) + term, &factor);
        totals[r][v] += hn::Set(tag, factor) * factors;
      }
    }
  }
  KEIRIN_UNROLL
  for (int at = 0; at < Height * Width; ++at) {
    hn::StoreU(totals[at / Width][at % Width], tag, total_at(at / Width, at % Width));
  }
}

template <class T, int Height>
HWY_INLINE void add_rows(ConstBlock left, ConstBlock right, Block sums, std::int64_t depth,
                         std::int64_t columns) {
  constexpr std::int64_t count = hn::MaxLanes(hn::ScalableTag<T>());
  for (int vectors = 0; columns > 0; columns -= vectors * count) {
    vectors = columns >= 2 * count ? 2 : 1;
    if (vectors == 2) add_tile<T, Height, 2>(left, right, sums, depth, columns);
    if (vectors == 1) add_tile<T, Height, 1>(left, right, sums, depth, columns);
    right.data += vectors * lanes;
    sums.data += vectors * lanes;
  }
}

template <class T>
void add_products(ConstBlock left, ConstBlock right, Block sums, const Rect& rect,
                  std::int64_t depth) {
  constexpr int height = 4;
  for (std::int64_t row = 0, rows = 0; row < rect.rows; row += rows) {
    rows = rect.rows - row >= height ? height : 1;
    const ConstBlock factors = {left.row(row), left.pitch};
    const Block totals = {sums.row(row), sums.pitch};
    if (rows == height) add_rows<T, height>(factors, right, totals, depth, rect.columns);
    if (rows == 1) add_rows<T, 1>(factors, right, totals, depth, rect.columns);
  }
}

constexpr std::array product_table = {add_products<std::int32_t>, add_products<std::int64_t>};

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {
namespace {

/// The sums of a task take 16 KiB as s64, and a block of each factor no more.
constexpr std::int64_t block_rows = 32;
constexpr std::int64_t block_columns = 64;
constexpr std::int64_t block_depth = 32;

class IntegerProduct {
 public:
  explicit IntegerProduct(const Request& request)
      : IntegerProduct(Matrices(request.problem), request.problem.anchor_type(),
                       instruction_set_of(request.device)) {}

  static std::size_t workspace() { return 0; }

  void run(const Context& context) const {
    const std::int64_t row_blocks = ceil_div(shape_.rows, block_rows);
    const std::int64_t column_blocks = ceil_div(shape_.columns, block_columns);
    const std::int64_t blocks = shape_.batches * row_blocks * column_blocks;
    const double products = 1.0 * shape_.batches * shape_.rows * shape_.columns * shape_.steps();
    const std::int64_t tasks = std::min(blocks, task_count(products / 4, context.threads));
    context.parallel_for(tasks, [&](std::int64_t task, int /*worker*/) {
      const Range part = part_of(blocks, tasks, task);
      for (std::int64_t block = part.begin; block < part.end; ++block) {
        const std::int64_t batch = block / column_blocks / row_blocks;
        const std::int64_t row = block / column_blocks % row_blocks * block_rows;
        const std::int64_t column = block % column_blocks * block_columns;
        multiply(context.arguments, batch,
                 {batch * shape_.rows + row, std::min(block_rows, shape_.rows - row), column,
                  std::min(block_columns, shape_.columns - column)});
      }
    });
  }

 private:
  IntegerProduct(const Matrices& matrices, Type type, InstructionSet set)
      : shape_{.batches = matrices.batches,
               .rows = matrices.rows,
               .columns = matrices.columns,
               .segment_steps = matrices.depth},
        width_(width_of(lanes_for(type))),
        x_(matrices.problem, Role::x, matrices.x_axes.stacked(), lanes_for(type), set),
        w_(matrices.problem, Role::w, matrices.w_axes.stacked(), lanes_for(type), set),
        epilogue_(matrices.problem, matrices.result_axes.stacked(), set, {lanes_for(type), type}),
        add_products_((*KEIRIN_DISPATCH(set, product_table))[width_ - 1]) {}

  void multiply(const Arguments& arguments, std::int64_t batch, const Rect& rect) const {
    alignas(cache_line) float totals[2 * block_rows * block_columns];
    alignas(cache_line) float left[TypedSource::buffer_floats(block_rows * block_depth)];
    alignas(cache_line) float right[TypedSource::buffer_floats(block_depth * block_columns)];
    const Block sums = {totals, round_up(rect.columns * width_, max_lanes)};
    std::fill_n(totals, rect.rows * sums.pitch, 0.0F);
    for (std::int64_t first = 0; first < shape_.steps(); first += block_depth) {
      const std::int64_t depth = std::min(block_depth, shape_.steps() - first);
      const Rect of_w = {batch * shape_.steps() + first, depth, rect.column, rect.columns};
      add_products_(x_.view(arguments, {rect.row, rect.rows, first, depth}, left),
                    w_.view(arguments, of_w, right), sums, rect, depth);
    }
    epilogue_.finish(arguments, rect, sums);
  }

  ProductShape shape_;
  int width_;
  TypedSource x_;
  TypedSource w_;
  Epilogue epilogue_;
  void (*add_products_)(ConstBlock, ConstBlock, Block, const Rect&, std::int64_t);
};

bool multiplies_wide_integers(const Request& request) {
  const Problem& problem = request.problem;
  return is_integer(problem.anchor_type()) &&
         std::max(bits_of(problem[Role::x].type), bits_of(problem[Role::w].type)) > 8;
}

}  // namespace

Engine cpu_matmul_integers() {
  return {.name = "cpu.matmul.integers",
          .ops = {OpKind::matmul},
          .in_place = {Role::extra},
          .typed_steps = true,
          .needs = {{"integers, of which one has more than 8 bits", multiplies_wide_integers}},
          .priority = {{.priority = 50}},
          .configs =
              [](const Request& request) { return std::vector{prepared<IntegerProduct>(request)}; },
          .build = take_prepared};
}

}  // namespace keirin::engines
#endif

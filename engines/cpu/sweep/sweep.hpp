// The loops of reductions, softmax and norms.
//
// The elements that share a statistic make a line. An algorithm goes over a band of neighbouring
// lines in stages, and each stage visits the band tile by tile, folding its elements into totals
// for each line. So a band that fits a cache is read from memory once. When bands are few and
// long, their parts go to different threads. All cuts depend on the shape alone.
#pragma once

#include <keirin/needs.hpp>
#include <limits>

#include "engines/cpu/prepared.hpp"
#include "engines/cpu/simd/epilogue.hpp"
#include "engines/cpu/simd/tasks.hpp"

namespace keirin::engines {

enum class Fold : std::uint8_t { none, sum, product, min, max };

constexpr float identity_of(Fold fold) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  if (fold == Fold::min) return infinity;
  if (fold == Fold::max) return -infinity;
  return fold == Fold::product ? 1 : 0;
}

/// What is known of some consecutive lines. Each array has room for a vector after its end.
struct LineState {
  std::array<double*, 2> totals;  ///< Of the current stage, which starts them at the identity.
  std::array<float*, 5> values;   ///< The algorithm's own, kept from stage to stage.
};

struct Band {
  Range lines;
  LineState state;

  /// The band in a Grid of `Sweep::line_axes`.
  Rect rect() const { return {0, 1, lines.begin, lines.size()}; }
};

/// What vector code needs to know of a tile.
struct TileShape {
  Rect rect;  ///< In a Grid of `Sweep::axes`.
  /// Whether each line is a column, so that a vector holds one element of several lines. If not,
  /// each line is a row.
  bool across = false;
  LineState state;
};

/// A piece of a band that fits in the cache, with buffers for the tensors that cannot be used in
/// place.
class Tile : public TileShape {
 public:
  static constexpr int input_buffers = 4;

  Tile(const Arguments& arguments, float* buffers, std::int64_t buffer_floats)
      : TileShape{}, arguments_(arguments), buffers_(buffers), buffer_floats_(buffer_floats) {}

  void move_to(const TileShape& shape);
  /// Whether this worker's last visit was to the same tile, so that the buffers are as it left
  /// them.
  bool revisited() const { return revisited_; }

  ConstBlock view(const SlotGrid& input, int buffer);
  Spread spread(const SlotGrid& input, int buffer);
  /// Where to compute the result: its own memory if the epilogue allows, or else a buffer.
  Block output(const Epilogue& epilogue) const;
  Block output_buffer() const { return {buffer_at(input_buffers), rect.columns}; }
  bool is_buffer(Block output) const { return output.data == output_buffer().data; }
  void finish(const Epilogue& epilogue, Block output) const;

 private:
  float* buffer_at(int index) const { return buffers_ + index * buffer_floats_; }

  const Arguments& arguments_;
  float* buffers_;
  std::int64_t buffer_floats_;
  std::array<Spread, input_buffers> loaded_ = {};
  bool revisited_ = false;
};

/// An algorithm derives from this and supplies the stages.
class Sweep {
 public:
  virtual ~Sweep() = default;

  std::size_t workspace(int threads) const;
  void run(const Context& context) const;

 protected:
  /// Lines run along the `reduced` axes, and the layout of `leader` decides how to walk them. With
  /// a `group` above 1, axis 1 numbers the lines fastest and a band holds whole groups of them.
  Sweep(const TensorSpec& leader, const Dims& reduced, std::int64_t group = 1);

  const GridAxes& axes() const { return axes_; }
  /// For tensors with one value for each line: a single row.
  GridAxes line_axes() const {
    return {.rows = {}, .columns = across_ ? axes_.columns : axes_.rows};
  }
  /// The elements in a line.
  std::int64_t length() const { return positions_.total; }

 private:
  /// How each stage folds.
  virtual std::span<const Fold> stages() const = 0;
  virtual void prepare(const Arguments& /*arguments*/, const Band& /*band*/) const {}
  virtual void visit(int stage, Tile& tile) const = 0;
  /// Follows each stage that folds, with the totals of whole lines.
  virtual void conclude(const Arguments& arguments, int stage, const Band& band) const = 0;

  /// Pieces of 0..total, none of which crosses a multiple of `run`.
  struct Cuts {
    std::int64_t total = 0;
    std::int64_t run = 1;
    std::int64_t piece = 1;

    std::int64_t count() const { return total / run * ceil_div(run, piece); }
    Range operator[](std::int64_t index) const;
  };

  void cut(const Walk& lines, const Walk& positions, std::int64_t group);
  std::int64_t states(int threads) const;
  Band band_at(const Context& context, std::int64_t band, std::int64_t state) const;
  Tile tile_of(const Context& context, int worker) const;
  void visit_tiles(int stage, const Band& band, Range pieces, Tile& tile) const;
  void run_whole_bands(const Context& context) const;
  void run_parts_of_bands(const Context& context) const;
  void merge_parts(const Context& context, Fold fold) const;

  GridAxes axes_;
  bool across_ = false;
  Cuts bands_;
  Cuts positions_;
  std::int64_t tile_lines_ = 1;
  std::int64_t parts_ = 1;  ///< Of each band.
  std::int64_t buffer_floats_ = 0;
  std::int64_t state_lines_ = 0;  ///< The length of each array of a LineState.
};

/// The engine of a class that is made from a problem and an instruction set, and has
/// `workspace(threads)` and `run(context)`.
template <class Algorithm>
Engine sweep_engine(const std::string& name, OpKind op, const std::vector<Role>& in_place) {
  const auto configs = [](const Request& request) {
    const auto algorithm =
        std::make_shared<const Algorithm>(request.problem, instruction_set_of(request.device));
    const Recipe recipe = [algorithm](const Request& /*request*/) {
      return Kernel{[algorithm](const Context& context) { algorithm->run(context); }};
    };
    return std::vector<Config>{
        {.workspace = algorithm->workspace(request.threads), .detail = recipe}};
  };
  return {.name = name,
          .ops = {op},
          .in_place = in_place,
          .needs = {needs::single_precision()},
          .priority = {{.priority = 50}},
          .configs = configs,
          .build = take_prepared};
}

}  // namespace keirin::engines

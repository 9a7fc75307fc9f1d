#include "engines/cpu/sweep/sweep.hpp"

#include <bit>
#include <cmath>

#include "engines/cpu/simd/loops.hpp"

namespace keirin::engines {
namespace {

/// The size of L1. Half of that would stay there more surely, but costs more in overhead than it
/// saves, since each stage streams from L2 about as fast as it computes.
constexpr std::int64_t tile_floats = 8192;
/// Of long lines that are columns: wide enough to stream, and narrow enough for several bands.
constexpr std::int64_t wide_tile_lines = 256;

/// Shorter rows cost more in tails and sums over lanes than it costs to transpose them.
constexpr std::int64_t long_run = 32;

/// Fewer bands than this are split, until there are tasks for this many threads.
constexpr std::int64_t few_bands = 16;
constexpr std::int64_t most_threads = 64;
/// A part must be worth a hand-over to another thread, and the merging of its totals.
constexpr std::int64_t least_part_elements = 16384;
constexpr std::int64_t least_part_length = 128;

constexpr double cycles_per_element_and_stage = 0.25;
/// For two doubles, which another core most likely wrote.
constexpr double cycles_per_merged_line = 4;

constexpr std::int64_t state_bytes_per_line =
    sizeof(LineState::totals) / sizeof(double*) * sizeof(double) +
    sizeof(LineState::values) / sizeof(float*) * sizeof(float);

LineState from_line(LineState state, std::int64_t line) {
  for (double*& totals : state.totals) totals += line;
  for (float*& values : state.values) values += line;
  return state;
}

double combine(Fold fold, double a, double b) {
  if (fold == Fold::sum) return a + b;
  if (fold == Fold::product) return a * b;
  return std::isnan(b) || (fold == Fold::max ? b > a : b < a) ? b : a;
}

/// A product's first total is a significand below 2, and its second one is an exponent.
Fold fold_of_total(Fold fold, std::size_t kind) {
  return fold == Fold::product && kind == 1 ? Fold::sum : fold;
}

/// Goes in pieces of a fixed size, which the compiler vectorises.
void reset_totals(const Band& band, Fold fold) {
  for (std::size_t kind = 0; kind < band.state.totals.size(); ++kind) {
    double* totals = band.state.totals[kind];
    const double identity = identity_of(fold_of_total(fold, kind));
    for (std::int64_t line = 0; line < band.lines.size(); line += max_lanes) {
#pragma GCC unroll 16
      for (int lane = 0; lane < max_lanes; ++lane) totals[line + lane] = identity;
    }
  }
}

/// `lines` count from the band's first.
void merge_totals(Fold fold, const Band& part, const Band& band, Range lines) {
  for (std::size_t kind = 0; kind < band.state.totals.size(); ++kind) {
    double* totals = band.state.totals[kind];
    for (std::int64_t line = lines.begin; line < lines.end; ++line) {
      totals[line] =
          combine(fold_of_total(fold, kind), totals[line], part.state.totals[kind][line]);
    }
  }
}

}  // namespace

void Tile::move_to(const TileShape& shape) {
  revisited_ = rect.rows > 0 && rect.row == shape.rect.row && rect.column == shape.rect.column;
  if (!revisited_) loaded_ = {};
  static_cast<TileShape&>(*this) = shape;
}

ConstBlock Tile::view(const SlotGrid& input, int buffer) {
  if (!loaded_[buffer].data) {
    const ConstBlock block = input.grid.view(input.tensor(arguments_), rect, buffer_at(buffer));
    loaded_[buffer] = {block.data, block.pitch};
  }
  return {loaded_[buffer].data, loaded_[buffer].pitch};
}

Spread Tile::spread(const SlotGrid& input, int buffer) {
  if (!loaded_[buffer].data) {
    loaded_[buffer] = input.grid.spread(input.tensor(arguments_), rect, buffer_at(buffer));
  }
  return loaded_[buffer];
}

Block Tile::output(const Epilogue& epilogue) const {
  const Block result = epilogue.plain_block(arguments_, rect);
  return result.data ? result : output_buffer();
}

void Tile::finish(const Epilogue& epilogue, Block output) const {
  if (is_buffer(output)) epilogue.finish(arguments_, rect, output);
}

Range Sweep::Cuts::operator[](std::int64_t index) const {
  if (run == total) return {index * piece, std::min(total, (index + 1) * piece)};
  const std::int64_t in_run = ceil_div(run, piece);
  const std::int64_t start = index / in_run * run;
  const std::int64_t begin = index % in_run * piece;
  return {start + begin, start + std::min(run, begin + piece)};
}

Sweep::Sweep(const TensorSpec& leader, const Dims& reduced, std::int64_t group) {
  Dims of_lines;
  Dims of_positions;
  for (const std::int64_t axis : leader.axis_order()) {
    if (group == 1 || axis != 1) (reduced.contains(axis) ? of_positions : of_lines).push_back(axis);
  }
  if (group > 1) of_lines.push_back(1);
  bands_.total = extent_of(leader.dims, of_lines);
  positions_.total = extent_of(leader.dims, of_positions);

  const Walk lines(leader, of_lines);
  const Walk positions(leader, of_positions);
  const bool long_rows = positions.stride() == 1 && positions.run(0) >= long_run;
  across_ = !long_rows && bands_.total >= max_lanes / 4;
  axes_ = across_ ? GridAxes{of_positions, of_lines} : GridAxes{of_lines, of_positions};
  cut(lines, positions, group);
}

void Sweep::cut(const Walk& lines, const Walk& positions, std::int64_t group) {
  // A tile within one run of the leader can be used where it lies.
  const auto run_of = [](const Walk& walk, std::int64_t total) {
    return walk.run(0) >= long_run ? walk.run(0) : std::max<std::int64_t>(total, 1);
  };
  const auto rows_of = [](std::int64_t columns) {
    return tile_floats / std::max<std::int64_t>(columns, max_lanes);
  };
  bands_.run = run_of(lines, bands_.total);
  positions_.run = run_of(positions, positions_.total);
  if (across_) {
    // Lines that are short enough stay in one tile, which is then loaded once for all stages.
    const std::int64_t fitting = rows_of(length()) / max_lanes * max_lanes;
    tile_lines_ = std::min(bands_.run, fitting >= 4 * max_lanes ? fitting : wide_tile_lines);
    positions_.piece = std::min(positions_.run, rows_of(tile_lines_));
  } else {
    positions_.piece = std::min(positions_.run, tile_floats);
    tile_lines_ = std::min(bands_.run, rows_of(positions_.piece));
  }
  bands_.piece = std::max(group, tile_lines_ / group * group);

  const std::int64_t bands = bands_.count();
  if (bands > 0 && bands < few_bands) {
    const std::int64_t parts =
        std::min({most_threads / bands, bands_.piece * length() / least_part_elements,
                  length() / least_part_length, positions_.count()});
    parts_ = std::max<std::int64_t>(1, std::bit_floor<std::uint64_t>(parts));
  }
  const std::int64_t rows = across_ ? positions_.piece : tile_lines_;
  buffer_floats_ = rows * round_up(across_ ? tile_lines_ : positions_.piece, max_lanes);
  state_lines_ = round_up(bands_.piece, max_lanes) + max_lanes;
}

// The workspace holds the states, one for each worker or for each part, then each worker's buffers.

std::int64_t Sweep::states(int threads) const {
  return parts_ == 1 ? threads : bands_.count() * parts_;
}

std::size_t Sweep::workspace(int threads) const {
  return states(threads) * state_lines_ * state_bytes_per_line +
         threads * (Tile::input_buffers + 1) * buffer_floats_ * sizeof(float);
}

Band Sweep::band_at(const Context& context, std::int64_t band, std::int64_t state) const {
  Band made = {.lines = bands_[band], .state = {}};
  std::byte* next = context.workspace + state * state_lines_ * state_bytes_per_line;
  const auto take = [&]<class T>(T*& array) {
    array = reinterpret_cast<T*>(std::exchange(next, next + state_lines_ * sizeof(T)));
  };
  std::ranges::for_each(made.state.totals, take);
  std::ranges::for_each(made.state.values, take);
  return made;
}

Tile Sweep::tile_of(const Context& context, int worker) const {
  auto* buffers = reinterpret_cast<float*>(
      context.workspace + states(context.threads) * state_lines_ * state_bytes_per_line);
  return {context.arguments, buffers + worker * (Tile::input_buffers + 1) * buffer_floats_,
          buffer_floats_};
}

void Sweep::visit_tiles(int stage, const Band& band, Range pieces, Tile& tile) const {
  if (const Fold fold = stages()[stage]; fold != Fold::none) {
    reset_totals(band, fold);
  }
  for (std::int64_t piece = pieces.begin; piece < pieces.end; ++piece) {
    const Range along = positions_[piece];
    for (std::int64_t line = band.lines.begin; line < band.lines.end; line += tile_lines_) {
      const std::int64_t lines = std::min(tile_lines_, band.lines.end - line);
      const Rect rect = across_ ? Rect{along.begin, along.size(), line, lines}
                                : Rect{line, lines, along.begin, along.size()};
      tile.move_to({rect, across_, from_line(band.state, line - band.lines.begin)});
      visit(stage, tile);
    }
  }
}

void Sweep::run_whole_bands(const Context& context) const {
  const std::span<const Fold> folds = stages();
  const Range pieces = {0, positions_.count()};
  const double cycles = cycles_per_element_and_stage * bands_.total * length() * std::ssize(folds);
  for_each_part(context, bands_.count(), 1, cycles, [&](Range mine, int worker) {
    Tile tile = tile_of(context, worker);
    for (std::int64_t index = mine.begin; index < mine.end; ++index) {
      const Band band = band_at(context, index, worker);
      prepare(context.arguments, band);
      for (int stage = 0; stage < std::ssize(folds); ++stage) {
        visit_tiles(stage, band, pieces, tile);
        if (folds[stage] != Fold::none) conclude(context.arguments, stage, band);
      }
    }
  });
}

/// The state of a band's first part is the band's. The other parts have only their own totals.
void Sweep::run_parts_of_bands(const Context& context) const {
  const std::span<const Fold> folds = stages();
  const std::int64_t bands = bands_.count();
  const auto part_at = [&](std::int64_t band, std::int64_t part) {
    return band_at(context, band, band * parts_ + part);
  };
  for (std::int64_t band = 0; band < bands; ++band) prepare(context.arguments, part_at(band, 0));
  for (int stage = 0; stage < std::ssize(folds); ++stage) {
    context.parallel_for(bands * parts_, [&](std::int64_t task, int worker) {
      Band part = part_at(task / parts_, task % parts_);
      part.state.values = part_at(task / parts_, 0).state.values;
      Tile tile = tile_of(context, worker);
      visit_tiles(stage, part, part_of(positions_.count(), parts_, task % parts_), tile);
    });
    if (folds[stage] == Fold::none) continue;
    merge_parts(context, folds[stage]);
    for (std::int64_t band = 0; band < bands; ++band) {
      conclude(context.arguments, stage, part_at(band, 0));
    }
  }
}

/// Each line's parts are merged in order, by whichever thread has that line.
void Sweep::merge_parts(const Context& context, Fold fold) const {
  const std::int64_t pitch = round_up(bands_.piece, max_lanes);
  const std::int64_t lines = bands_.count() * pitch;
  const double cycles = cycles_per_merged_line * bands_.total * parts_;
  for_each_part(context, lines, max_lanes, cycles, [&](Range share, int /*worker*/) {
    for_each_run(share, pitch, [&](std::int64_t band, Range run) {
      const Band whole = band_at(context, band, band * parts_);
      const Range own = overlap(run, {0, whole.lines.size()});
      for (std::int64_t part = 1; part < parts_; ++part) {
        merge_totals(fold, band_at(context, band, band * parts_ + part), whole, own);
      }
    });
  });
}

void Sweep::run(const Context& context) const {
  if (parts_ == 1) return run_whole_bands(context);
  run_parts_of_bands(context);
}

}  // namespace keirin::engines

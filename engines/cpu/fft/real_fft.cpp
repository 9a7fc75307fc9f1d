// The Fourier transform of real rows, and its inverse. A task widens a few rows at a time to double
// in its part of the workspace, transforms each, and hands them to the epilogue.
#include "engines/cpu/fft/real_transform.hpp"
#include "engines/cpu/simd/epilogue.hpp"
#include "engines/cpu/simd/loops.hpp"
#include "engines/cpu/simd/typed_source.hpp"

namespace keirin::engines {
namespace {

using Complex = RealTransform::Complex;

/// Short rows are loaded and stored together, up to this many elements, which L1 holds.
constexpr std::int64_t block_elements = 1024;
/// Its tables and each thread's scratch take tens of gigabytes.
constexpr std::int64_t longest_row = std::int64_t{1} << 28;
/// For each element and each doubling of the length.
constexpr double cycles_per_stage = 1;

/// One worker's part of the workspace.
struct Buffers {
  explicit Buffers(std::int64_t length)
      : rows(std::max<std::int64_t>(block_elements / (length + 2), 1)),
        loaded(scratch.reserve_floats(TypedSource::buffer_floats(rows * (length + 2)))),
        transformed(scratch.reserve(rows * (length + 2) * sizeof(double))),
        for_transform(scratch.reserve(RealTransform::scratch_size(length) * sizeof(Complex))) {}

  Scratch scratch;
  std::int64_t rows;
  std::int64_t loaded;
  std::int64_t transformed;
  std::int64_t for_transform;
};

/// The batch makes the rows, and a signal or a spectrum the columns.
GridAxes axes_of(const Problem& problem, Role role) {
  const int batch_axes = std::min(problem[Role::x].rank(), problem[Role::result].rank()) - 1;
  GridAxes axes;
  for (int axis = 0; axis < problem[role].rank(); ++axis) {
    (axis < batch_axes ? axes.rows : axes.columns).push_back(axis);
  }
  return axes;
}

class Transforming {
 public:
  Transforming(const Problem& problem, InstructionSet set)
      : fft_(problem.as<RealFft>()),
        rounds_(problem.anchor_type() == f32),
        rows_(extent_of(problem[Role::x].dims, axes_of(problem, Role::x).rows)),
        buffers_(fft_.length),
        transform_(fft_.length),
        x_(problem, Role::x, axes_of(problem, Role::x), Lanes::f64, set),
        epilogue_(problem, axes_of(problem, Role::result), set, {Lanes::f64, f64}) {}

  void operator()(const Context& context) const {
    const double cycles = cycles_per_stage * rows_ * fft_.length * std::log2(2 * fft_.length);
    for_each_part(context, rows_, 1, cycles, [&](Range part, int worker) {
      for_each_piece(part, buffers_.rows, 1,
                     [&](Range rows) { transform_rows(context, worker, rows); });
    });
  }

 private:
  void transform_rows(const Context& context, int worker, Range rows) const {
    const std::int64_t spectrum = (fft_.length / 2 + 1) * 2;
    const Rect in = {rows.begin, rows.size(), 0, fft_.inverse ? spectrum : fft_.length};
    const Rect out = {rows.begin, rows.size(), 0, fft_.inverse ? fft_.length : spectrum};
    const Scratch& scratch = buffers_.scratch;
    const ConstBlock from =
        x_.view(context.arguments, in, scratch.at(context, worker, buffers_.loaded));
    const Block to = {scratch.at(context, worker, buffers_.transformed),
                      out.columns * width_of(Lanes::f64)};
    auto* const spare = scratch.at<Complex>(context, worker, buffers_.for_transform);
    for (std::int64_t row = 0; row < rows.size(); ++row) {
      if (fft_.inverse) {
        transform_.inverse(reinterpret_cast<const Complex*>(from.row(row)),
                           reinterpret_cast<double*>(to.row(row)), spare);
      } else {
        transform_.forward(reinterpret_cast<const double*>(from.row(row)),
                           reinterpret_cast<Complex*>(to.row(row)), spare);
      }
    }
    if (rounds_) {
      auto* const values = reinterpret_cast<double*>(to.data);
      std::transform(values, values + out.rows * out.columns, values,
                     [](double value) { return static_cast<float>(value); });
    }
    epilogue_.finish(context.arguments, out, to);
  }

  RealFft fft_;
  bool rounds_;  ///< The results are f32, whatever the epilogue makes of them.
  std::int64_t rows_;
  Buffers buffers_;
  RealTransform transform_;
  TypedSource x_;
  Epilogue epilogue_;
};

std::int64_t length_of(const Request& request) { return request.problem.as<RealFft>().length; }

Result<std::vector<Config>> fft_configs(const Request& request) {
  return std::vector<Config>{
      {.workspace = Buffers(length_of(request)).scratch.workspace(request.threads)}};
}

Kernel build_fft(const Request& request, const Config& /*config*/) {
  return {Transforming(request.problem, instruction_set_of(request.device))};
}

}  // namespace

Engine cpu_real_fft() {
  return {.name = "cpu.real_fft",
          .ops = {OpKind::real_fft},
          .in_place = {Role::extra},
          .typed_steps = true,
          .needs = {{"a length of at most 2^28",
                     [](const Request& request) { return length_of(request) <= longest_row; },
                     [](const Request& request) { return std::to_string(length_of(request)); }}},
          .priority = {{.priority = 50}},
          .configs = fft_configs,
          .build = build_fft};
}

}  // namespace keirin::engines

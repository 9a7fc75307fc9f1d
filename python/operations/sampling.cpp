// Interpolation, grid sampling and RoI align.
#include "python/operations/operations.hpp"

namespace bindings {
namespace {

void bind(nb::module_& module) {
  bind_enumeration<Coordinates>(module, "Coordinates", "Where outputs lie among the inputs.");
  bind_enumeration<Rounding>(module, "Rounding", "Which input `nearest` reads.");
  bind_enumeration<GridPadding>(module, "GridPadding",
                                "What grid sampling finds outside the image.");

  using Numbers = std::vector<double>;
  Keywords<InterpolateOptions, ResampleMode, Coordinates, Rounding, Numbers, Numbers, double, bool,
           bool>::bind<Tensor,
                       Shape>(
      module, "interpolate", &interpolate,
      "Resizes the spatial axes to `size`. By default each scale is outputs / inputs.",
      std::tuple(nb::kw_only(), "mode"_a = ResampleMode::linear,
                 "coordinates"_a = Coordinates::half_pixel, "rounding"_a = Rounding::half_up,
                 "scales"_a = nb::tuple(), "region"_a = nb::tuple(),
                 "cubic_coefficient"_a = InterpolateOptions{}.cubic_coefficient,
                 "antialias"_a = false, "exclude_outside"_a = false),
      "x"_a, "size"_a);
  Keywords<GridSample, ResampleMode, GridPadding, bool>::bind<Tensor, Tensor>(
      module, "grid_sample", &grid_sample,
      "Samples `x` at points (x, y, z), for which the image spans -1 to 1.",
      std::tuple(nb::kw_only(), "mode"_a = ResampleMode::linear, "padding"_a = GridPadding::zeros,
                 "align_corners"_a = false),
      "x"_a, "grid"_a);
  Keywords<RoiAlign, Dims, PoolMode, std::int64_t, double, bool>::bind<Tensor, Tensor, Tensor>(
      module, "roi_align", &roi_align,
      "Pools each box (x1, y1, x2, y2), of the image that its index names, into `size` bins.",
      std::tuple(nb::kw_only(), "size"_a, "mode"_a = PoolMode::average, "samples"_a = 0,
                 "scale"_a = 1.0, "aligned"_a = true),
      "x"_a, "boxes"_a, "indices"_a);
}

const Operations registered(bind);

}  // namespace
}  // namespace bindings

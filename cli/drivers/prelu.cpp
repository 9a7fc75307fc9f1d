// --prelu, a leaky ReLU whose slopes are a tensor.
#include <cmath>

#include "cli/drivers/drivers.hpp"
#include "cli/drivers/translator.hpp"

namespace keirin::cli {
namespace {

void translate_prelu(Translator& translator) {
  const Dims& dims = translator.descriptor.tensors[0];
  const Dims& slope_dims = translator.descriptor.tensors[1];
  Dims shared_axes;
  for (int axis = 0; axis < dims.size(); ++axis) {
    require(slope_dims[axis] == dims[axis] || slope_dims[axis] == 1,
            "the slopes broadcast to the source");
    if (slope_dims[axis] != dims[axis]) shared_axes.push_back(axis);
  }
  const Storage data = {translator.type("sdt", 0), dims, translator.layout("stag", dims, 0)};
  const Storage slopes = {translator.type("sdt", 1), slope_dims,
                          translator.layout("stag", slope_dims, 1)};
  // Products and sums of these are exact.
  const Tensor x = as_float(translator.input("src", data, around_zero(data.type, 8)));
  const Tensor w = as_float(translator.input(
      "wei", slopes, away_from_zero(slopes.type, is_integer(slopes.type) ? 1 : 0.5, 2, 0.5)));
  if (!translator.backward()) {
    return translator.output(pointwise({Function::prelu}, {x, w}), {"dst", data.type, data.layout});
  }
  const Tensor dy =
      convert(translator.input("diff_dst", data, away_from_zero(data.type, 1, 2)), f32);
  // The slope is 1 or w. In this form each step reads the one before, as oneDNN's post-ops must.
  const Tensor dx = (pointwise(Function::gt, x, 0) * linear(w, -1, 1) + w) * dy;
  translator.output(dx, {"diff_src", data.type, data.layout});
  const Tensor pulls = pointwise({Function::clip, -HUGE_VAL, 0}, {x}) * dy;
  const double terms = 1.0 * dims.product() / std::max<std::int64_t>(1, slope_dims.product());
  translator.output(shared_axes.empty() ? pulls : reduce(pulls, {ReduceMode::sum, shared_axes}),
                    {"diff_wei",
                     slopes.type,
                     slopes.layout,
                     {.of_tolerance = terms > 0x1p18 ? 1.0 : 0, .most_zeros = 0.8},
                     terms});
}

}  // namespace

Driver prelu_driver() {
  const Spell types = fields(read_type, "SRC:WEI", true);
  return {"prelu",
          driver_options({direction_option("FWD_D", {"FWD_D", "FWD_I", "BWD_DW"}),
                          {"sdt", types("f32"), types},
                          tags_option("stag", "abx:any", 2)}),
          {.tensors = 2},
          "dir sdt stag",
          translate_prelu};
}

}  // namespace keirin::cli

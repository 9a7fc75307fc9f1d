#include "engines/cpu/indexing/updating.hpp"

#include <keirin/needs.hpp>

#include "engines/cpu/pointwise/transfer.hpp"

namespace keirin::engines {

Copy::Copy(const Request& request, const TensorSpec& from, const TensorSpec& to) {
  const Problem copy{Pointwise{}, {{Role::x, from}, {Role::result, to, Access::written}}};
  transfer_ = transfer_kernel({copy, request.device, request.threads});
}

void Copy::operator()(Context context, void* from, void* to) const {
  if (from == to) return;
  const std::array buffers = {from, to};
  context.arguments = {.buffers = buffers};
  transfer_.run(context);
}

std::vector<Need> plain_result(bool may_keep_type) {
  const auto has_plain_type = [=](const Request& request) {
    const Problem& problem = request.problem;
    const Type type = problem[Role::result].type;
    return type == problem.anchor_type() || (may_keep_type && type == problem[Role::x].type);
  };
  const auto result_type = [](const Request& request) {
    return std::string(name_of(request.problem[Role::result].type));
  };
  return {needs::no_epilogue(),
          {"a result of the type that it is computed in", has_plain_type, result_type},
          {"elements of whole bytes",
           [](const Request& request) { return bits_of(request.problem[Role::x].type) >= 8; },
           result_type}};
}

GridAxes axes_of_rows(const Addressing& addressing) {
  TensorSpec slice = addressing.first_slice;
  slice.dims[addressing.axis] = 1;
  const Dims columns =
      widest_columns(slice, [&](const Dims& axes) { return addressing.can_merge(axes); });
  return {other_axes(addressing.moved, columns), columns};
}

Need long_rows() {
  return {"long rows of adjacent elements for each index", [](const Request& request) {
            constexpr std::int64_t fewest_columns = 16;  // Fewer do not pay for a row's overhead.
            const Addressing addressing(request.problem);
            const Dims columns = axes_of_rows(addressing).columns;
            return extent_of(addressing.moved.dims, columns) >= fewest_columns &&
                   Walk(addressing.first_slice, columns).stride() == 1 &&
                   Walk(addressing.entries, columns).stride() == 0;
          }};
}

Function combining_function(const Problem& problem) {
  const ScatterMode mode = problem.as<Scatter>().mode;
  if (mode == ScatterMode::product) return Function::mul;
  if (mode == ScatterMode::min) return Function::min;
  const bool is_maximum = mode == ScatterMode::max || problem[Role::x].type == boolean;
  return is_maximum ? Function::max : Function::add;
}

}  // namespace keirin::engines

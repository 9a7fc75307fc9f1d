// The norms.
#include "python/operations/operations.hpp"

namespace bindings {
namespace {

void bind(nb::module_& module) {
  nb::class_<NormKind> kind(module, "NormKind", "Which elements share a norm's statistics.");
  nb::enum_<NormKind::Family>(kind, "Family")
      .value("layer", NormKind::Family::layer)
      .value("rms", NormKind::Family::rms)
      .value("batch", NormKind::Family::batch)
      .value("group", NormKind::Family::group);
  kind.def(nb::init<NormKind::Family, std::int64_t>(), "family"_a, "count"_a = 1,
           "`count` is the trailing axes of layer and RMS norm, or the groups.");
  nb::class_<NormResult>(module, "NormResult", "A norm's result, and its statistics.")
      .def_ro("y", &NormResult::y)
      .def_ro("mean", &NormResult::mean, "RMS norm has none.")
      .def_ro("variance", &NormResult::variance, "Biased. For RMS norm, the mean square.");
  nb::class_<NormGradients>(module, "NormGradients", "With respect to a norm's arguments.")
      .def_ro("dx", &NormGradients::dx)
      .def_ro("dscale", &NormGradients::dscale)
      .def_ro("dshift", &NormGradients::dshift);

  using Norm =
      Keywords<NormOptions, OptionalTensor, OptionalTensor, double, OptionalTensor, OptionalTensor>;
  const std::tuple fields(nb::kw_only(), optional_field("scale"), optional_field("shift"),
                          "epsilon"_a = NormOptions{}.epsilon, optional_field("mean"),
                          optional_field("variance"));
  Norm::bind<Tensor, NormKind>(module, "norm", &keirin::norm,
                               "Any norm. `mean` and `variance` give the statistics.", fields,
                               "x"_a, "kind"_a);
  Norm::bind<Tensor>(module, "layer_norm", &layer_norm, "Layer norm.", fields, "x"_a);
  Norm::bind<Tensor>(module, "rms_norm", &rms_norm, "RMS norm.", fields, "x"_a);
  Norm::bind<Tensor>(module, "batch_norm", &batch_norm,
                     "Batch norm. For inference, give `mean` and `variance`.", fields, "x"_a);
  Norm::bind<Tensor, std::int64_t>(module, "group_norm", &group_norm, "Group norm.", fields, "x"_a,
                                   "groups"_a);
  Norm::bind<Tensor, Tensor, NormKind, bool>(
      module, "norm_gradient",
      [](const Tensor& x, const Tensor& dy, NormKind which, bool given,
         const NormOptions& options) { return norm_gradient(x, dy, which, options, given); },
      "Needs the forward pass's statistics. `given_statistics` says that they were given to it.",
      fields, "x"_a, "dy"_a, "kind"_a, "given_statistics"_a = false);
}

const Operations registered(bind);

}  // namespace
}  // namespace bindings

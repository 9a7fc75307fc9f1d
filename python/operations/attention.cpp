// Attention.
#include "python/operations/operations.hpp"

namespace bindings {
namespace {

void bind(nb::module_& module) {
  bind_enumeration<Causal>(module, "Causal",
                           "Which corner of the scores the diagonal of a causal mask meets.");
  bind_enumeration<UndefinedSoftmax>(module, "UndefinedSoftmax",
                                     "What a query gives when its softmax is not defined.");
  nb::class_<AttentionResult>(module, "AttentionResult", "With what the gradient needs.")
      .def(nb::init<Tensor, Tensor>(), "y"_a, "log_sum_exp"_a)
      .def_ro("y", &AttentionResult::y)
      .def_ro("log_sum_exp", &AttentionResult::log_sum_exp);
  nb::class_<AttentionGradients>(module, "AttentionGradients", "With respect to the arguments.")
      .def_ro("dquery", &AttentionGradients::dquery)
      .def_ro("dkey", &AttentionGradients::dkey)
      .def_ro("dvalue", &AttentionGradients::dvalue);

  using Scores =
      Keywords<AttentionOptions, std::optional<double>, Causal, OptionalTensor, OptionalTensor>;
  const std::tuple fields(nb::kw_only(), optional_field("scale"), "causal"_a = Causal::none,
                          optional_field("mask"), optional_field("key_length"));
  Scores::bind<Tensor, Tensor, Tensor>(
      module, "attention", &attention,
      "Of query [B, H, Sq, D], key [B, Hkv, Sk, D] and value [B, Hkv, Sk, Dv].\n\n"
      "`scale` is 1 / sqrt(D) by default. `mask` is booleans that are true for the keys that\n"
      "a query sees, or numbers to add to the scores. `key_length`, s32 [B] or [1], says how many\n"
      "keys are valid in a run.",
      fields, "query"_a, "key"_a, "value"_a);
  Scores::bind<Tensor, Tensor, Tensor, AttentionResult, Tensor>(
      module, "attention_gradient", &attention_gradient, "From the forward pass's result.", fields,
      "query"_a, "key"_a, "value"_a, "forward"_a, "dy"_a);
}

const Operations registered(bind);

}  // namespace
}  // namespace bindings

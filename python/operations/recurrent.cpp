// Recurrent layers.
#include "python/operations/operations.hpp"

namespace bindings {
namespace {

void bind(nb::module_& module) {
  bind_enumeration<Cell>(module, "Cell", "What a recurrent layer computes in each step.");
  bind_enumeration<Direction>(module, "Direction", "Which way a recurrent layer reads a sequence.");
  nb::class_<RecurrentResult>(module, "RecurrentResult", "Each step's output, and the last states.")
      .def_ro("y", &RecurrentResult::y)
      .def_ro("hidden", &RecurrentResult::hidden)
      .def_ro("cell", &RecurrentResult::cell);

  const Recurrent usual;
  module.def(
      "recurrent",
      [](const Tensor& x, const Tensor& w, const Tensor& recurrence, Cell cell, Direction direction,
         Function gate_activation, Function activation, Function output_activation,
         std::optional<double> clip, bool coupled_gates, const OptionalTensor& bias,
         const OptionalTensor& recurrence_bias, const OptionalTensor& peepholes,
         const OptionalTensor& lengths, const OptionalTensor& initial_hidden,
         const OptionalTensor& initial_cell) {
        return recurrent(x, w, recurrence,
                         {cell, direction, gate_activation, activation, output_activation,
                          clip.value_or(Recurrent().clip), coupled_gates},
                         {bias, recurrence_bias, peepholes, lengths, initial_hidden, initial_cell});
      },
      "x"_a, "w"_a, "recurrence"_a, nb::kw_only(), "cell"_a = usual.cell,
      "direction"_a = usual.direction, "gate_activation"_a = usual.gate_activation,
      "activation"_a = usual.activation, "output_activation"_a = usual.output_activation,
      optional_field("clip"), "coupled_gates"_a = false, optional_field("bias"),
      optional_field("recurrence_bias"), optional_field("peepholes"), optional_field("lengths"),
      optional_field("initial_hidden"), optional_field("initial_cell"),
      "An RNN, GRU or LSTM layer with D directions, G gates in PyTorch's order and H units.\n\n"
      "x [T, B, I], w [D, G * H, I] and recurrence [D, G * H, H] give y [T, B, D * H]. The biases\n"
      "are [D, G * H], the peepholes [D, 3 * H], the lengths s32 [B] and the states [D, B, H].");
}

const Operations registered(bind);

}  // namespace
}  // namespace bindings

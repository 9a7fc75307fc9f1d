// Each cell is written for one vector of units of one row. The gradient computes the gates again
// from their sums, which costs less than keeping them.
#include "engines/cpu/recurrent/gates.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/recurrent/gates.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace keirin::engines::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector activate(Function function, Vector x) {
  if (function == Function::logistic) return math::logistic(x);
  return function == Function::tanh ? math::tanh(x) : at_least(x, splat(0));
}

/// The activation's derivative, from its result.
HWY_INLINE Vector slope(Function function, Vector y) {
  if (function == Function::logistic) return y * (splat(1) - y);
  if (function == Function::tanh) return (splat(1) - y) * (splat(1) + y);
  return hn::IfThenElseZero(y > splat(0), splat(1));
}

/// One vector of units of one row, in a layer with so many gates.
template <int Gates>
struct Units : GateBlock {
  HWY_INLINE Vector load(ConstBlock block) const {
    return hn::LoadU(floats, block.row(row) + unit);
  }
  HWY_INLINE void store(Vector values, Block block) const {
    hn::StoreU(values, floats, block.row(row) + unit);
  }
  HWY_INLINE Vector parameter(std::int64_t which) const {
    return hn::LoadU(floats, parameters.row(which) + unit);
  }

  /// Where a gate's inputs' product is, and later its whole sum.
  HWY_INLINE float* place_of(int gate) const { return sums.row(row) + unit * Gates + gate * lanes; }
  HWY_INLINE Vector input_term(int gate) const {
    return hn::LoadU(floats, place_of(gate)) + parameter(first_bias_row + gate);
  }
  /// The products are those of `count` gates from `first` on.
  HWY_INLINE Vector recurrent_term(int gate, int first = 0, int count = Gates) const {
    return hn::LoadU(floats, products.row(row) + unit * count + (gate - first) * lanes) +
           parameter(first_recurrence_bias_row + gate);
  }
  HWY_INLINE Vector sum_of(int gate) const { return input_term(gate) + recurrent_term(gate); }
  /// For an LSTM's input, forget or output gate: the sum, plus the value times its peephole.
  HWY_INLINE Vector with_peephole(int gate, Vector value, Vector sum) const {
    if (!has_peepholes) return sum;
    return hn::MulAdd(value, parameter(first_peephole_row + std::min(gate, 2)), sum);
  }

  HWY_INLINE Function function_of(int gate) const {
    return gate == 2 || Gates == 1 ? options->activation : options->gate_activation;
  }
  HWY_INLINE Vector gate_from(int gate, Vector sum) const {
    return activate(function_of(gate), at_most(at_least(sum, splat(-clip)), splat(clip)));
  }
  /// Keeps the sum, and returns the gate.
  HWY_INLINE Vector set_gate(int gate, Vector sum) const {
    hn::StoreU(sum, floats, place_of(gate));
    return gate_from(gate, sum);
  }
  HWY_INLINE Vector get_gate(int gate) const {
    return gate_from(gate, hn::LoadU(floats, place_of(gate)));
  }

  /// From a gate and its gradient to the gradient of its sum.
  HWY_INLINE Vector set_gradient(const GateGradients& to, int gate, Vector value,
                                 Vector dgate) const {
    const auto is_clipped = hn::Abs(hn::LoadU(floats, place_of(gate))) > splat(clip);
    const Vector dsum = dgate * hn::IfThenZeroElse(is_clipped, slope(function_of(gate), value));
    store_gradient(to, gate, dsum);
    return dsum;
  }
  HWY_INLINE void store_gradient(const GateGradients& to, int gate, Vector dsum) const {
    Part{units - unit}.store(dsum, to.dsums.row(row) + gate * to.gate_pitch + unit);
  }
  /// The whole gradient of the next hidden state.
  HWY_INLINE Vector dhidden(const GateGradients& gradients) const {
    return load(gradients.dhidden) + Part{units - unit}.load(gradients.dy.row(row) + unit);
  }

  float clip;
  std::int64_t row = 0;
  std::int64_t unit = 0;
};

struct Plain {
  using At = Units<1>;

  static HWY_INLINE void forward(const At& at) {
    at.store(at.set_gate(0, at.sum_of(0)), at.next_hidden);
  }
  static HWY_INLINE void backward(const At& at, const GateGradients& gradients) {
    at.set_gradient(gradients, 0, at.get_gate(0), at.dhidden(gradients));
    at.store(splat(0), gradients.dhidden);
  }
};

struct Lstm {
  using At = Units<4>;

  static HWY_INLINE void forward(const At& at) {
    const Vector before = at.load(at.second);
    const Vector input = at.set_gate(0, at.with_peephole(0, before, at.sum_of(0)));
    const Vector forget = at.options->coupled_gates
                              ? splat(1) - input
                              : at.set_gate(1, at.with_peephole(1, before, at.sum_of(1)));
    const Vector cell = hn::MulAdd(forget, before, input * at.set_gate(2, at.sum_of(2)));
    const Vector output = at.set_gate(3, at.with_peephole(3, cell, at.sum_of(3)));
    at.store(cell, at.next_second);
    at.store(output * activate(at.options->output_activation, cell), at.next_hidden);
  }

  static HWY_INLINE void backward(const At& at, const GateGradients& gradients) {
    // Takes a gate's gradient to its sum and its peephole, and adds what reaches the cell.
    const auto back = [&](int gate, Vector value, Vector dgate, Vector cell, Vector dcell)
                          KEIRIN_VECTOR_LAMBDA {
                            const Vector dsum = at.set_gradient(gradients, gate, value, dgate);
                            const Block totals = gradients.dpeepholes[std::min(gate, 2)];
                            if (at.has_peepholes)
                              at.store(hn::MulAdd(dsum, cell, at.load(totals)), totals);
                            return at.with_peephole(gate, dsum, dcell);
                          };
    const Function function = at.options->output_activation;
    const Vector before = at.load(at.second);
    const Vector cell = at.load(at.next_second);
    const Vector shown = activate(function, cell);
    const Vector dhidden = at.dhidden(gradients);
    const Vector output = at.get_gate(3);
    Vector dcell = hn::MulAdd(dhidden * output, slope(function, shown), at.load(gradients.dcell));
    dcell = back(3, output, dhidden * shown, cell, dcell);
    const Vector input = at.get_gate(0);
    const Vector fresh = at.get_gate(2);
    at.set_gradient(gradients, 2, fresh, dcell * input);
    Vector dbefore = dcell * (splat(1) - input);
    if (at.options->coupled_gates) {
      at.store_gradient(gradients, 1, splat(0));
    } else {
      const Vector forget = at.get_gate(1);
      dbefore = back(1, forget, dcell * before, before, dcell * forget);
    }
    const Vector dinput = dcell * (at.options->coupled_gates ? fresh - before : fresh);
    at.store(back(0, input, dinput, before, dbefore), gradients.dcell);
    at.store(splat(0), gradients.dhidden);
  }
};

/// What the two forms of GRU share.
struct Gru {
  using At = Units<3>;

  static HWY_INLINE void blend(const At& at, Vector update, Vector recurrent_term) {
    const Vector fresh = at.set_gate(2, at.input_term(2) + recurrent_term);
    at.store(hn::MulAdd(update, at.load(at.hidden), (splat(1) - update) * fresh), at.next_hidden);
  }
  /// Returns the gradient of the new gate's sum.
  static HWY_INLINE Vector blend_back(const At& at, const GateGradients& gradients) {
    const Vector dhidden = at.dhidden(gradients);
    const Vector update = at.get_gate(1);
    const Vector fresh = at.get_gate(2);
    at.store(dhidden * update, gradients.dhidden);
    at.set_gradient(gradients, 1, update, dhidden * (at.load(at.hidden) - fresh));
    return at.set_gradient(gradients, 2, fresh, dhidden * (splat(1) - update));
  }
};

struct GruResetProduct : Gru {
  static HWY_INLINE void forward(const At& at) {
    const Vector product = at.recurrent_term(2);
    at.store(product, at.next_second);
    blend(at, at.set_gate(1, at.sum_of(1)), at.set_gate(0, at.sum_of(0)) * product);
  }
  static HWY_INLINE void backward(const At& at, const GateGradients& gradients) {
    const Vector dfresh = blend_back(at, gradients);
    const Vector reset = at.get_gate(0);
    at.set_gradient(gradients, 0, reset, dfresh * at.load(at.next_second));
    at.store(dfresh * reset, at.next_second);
  }
};

struct GruFirstPhase : Gru {
  static HWY_INLINE void forward(const At& at) {
    const Vector reset = at.set_gate(0, at.input_term(0) + at.recurrent_term(0, 0, 2));
    at.store(reset * at.load(at.hidden), at.next_second);
    hn::StoreU(at.input_term(1) + at.recurrent_term(1, 0, 2), floats, at.place_of(1));
  }
  static HWY_INLINE void backward(const At& at, const GateGradients& gradients) {
    blend_back(at, gradients);
  }
};

struct GruSecondPhase : Gru {
  static HWY_INLINE void forward(const At& at) {
    blend(at, at.get_gate(1), at.recurrent_term(2, 2, 1));
  }
  /// The products are the gradient of the reset state.
  static HWY_INLINE void backward(const At& at, const GateGradients& gradients) {
    const Vector dreset_hidden = at.load(at.products);
    const Vector reset = at.get_gate(0);
    at.set_gradient(gradients, 0, reset, dreset_hidden * at.load(at.hidden));
    at.store(hn::MulAdd(dreset_hidden, reset, at.load(gradients.dhidden)), gradients.dhidden);
  }
};

template <class Phase, class... Gradients>
void run_phase(const GateBlock& block, const Gradients&... gradients) {
  typename Phase::At at{block, static_cast<float>(block.options->clip)};
  for (at.row = 0; at.row < at.rows; ++at.row) {
    for (at.unit = 0; at.unit < at.units; at.unit += lanes) {
      if constexpr (sizeof...(gradients) == 0) {
        Phase::forward(at);
      } else {
        Phase::backward(at, gradients...);
      }
    }
  }
}

template <class Phase>
constexpr GateKernels kernels_of = {run_phase<Phase>, run_phase<Phase, GateGradients>};

GateKernels gate_kernels_for(Cell cell, std::int64_t phase) {
  if (cell == Cell::gru) return phase == 0 ? kernels_of<GruFirstPhase> : kernels_of<GruSecondPhase>;
  if (cell == Cell::gru_reset_product) return kernels_of<GruResetProduct>;
  return cell == Cell::lstm ? kernels_of<Lstm> : kernels_of<Plain>;
}

}  // namespace
}  // namespace keirin::engines::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keirin::engines {

GateKernels gate_kernels(Cell cell, std::int64_t phase, InstructionSet set) {
  return KEIRIN_DISPATCH(set, gate_kernels_for)(cell, phase);
}

}  // namespace keirin::engines
#endif

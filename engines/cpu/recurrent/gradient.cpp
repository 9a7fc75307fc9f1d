// Backpropagation through time, in three parts.
//
// 1. The layer runs forward again, and keeps every step's sums and states.
// 2. The steps are taken back, from the last. Each multiplies the gradient of the following step's
//    sums by the recurrence's weights, which completes the gradient of its own state, and goes from
//    there to the gradient of its own sums. The threads share this as they do the forward pass.
// 3. With the gradients of all sums as one matrix of T * B rows, those of x, of the weights and of
//    the biases are ordinary matmuls. The rows of sequences that have ended are zeros in both
//    factors, so that nothing beyond a length reaches them.
#include <keirin/needs.hpp>

#include "engines/cpu/gemm/blocking.hpp"
#include "engines/cpu/recurrent/inner_matmul.hpp"
#include "engines/cpu/recurrent/recurrence.hpp"
#include "engines/cpu/simd/loops.hpp"

namespace keirin::engines {
namespace {

using View = InnerMatmul::View;

class Backward {
 public:
  Backward(const Request& request, Scratch& workspace, Scratch& packing)
      : forward_(request, workspace, packing),
        layer_(forward_.layer),
        is_gru_(layer_.gates == 3),
        rows_(layer_.steps * layer_.batch),
        dsums_(workspace, rows_, layer_.directions * layer_.gates * layer_.units),
        x_(workspace, request.problem.has(Role::dw) ? rows_ : 0, layer_.inputs),
        totals_(workspace, layer_.directions * total_kinds * layer_.batch, layer_.units),
        one_at_(workspace.reserve_floats(1)),
        dy_(*rows_of(request, Role::dy)),
        dhidden_(rows_of(request, Role::dhidden)),
        dcell_(rows_of(request, Role::dcell)),
        dinitial_hidden_(rows_of(request, Role::dinitial_hidden)),
        dinitial_cell_(rows_of(request, Role::dinitial_cell)),
        needs_x_(request.problem.has(Role::dw)) {
    for (const Range gates : gate_groups()) {
      weights_.emplace_back(request, layer_, Role::recurrence, gates, GateWeights::Way::from_gates,
                            packing);
    }
    add_matmuls(request);
    std::size_t most = 0;
    for (const InnerMatmul& matmul : matmuls_) most = std::max(most, matmul.workspace());
    matmuls_at_ = workspace.reserve(static_cast<std::int64_t>(most));
  }

  void pack(const Context& context) const {
    forward_.pack(context);
    for (const GateWeights& weights : weights_) weights.pack(context);
  }

  void run(const Context& context) const {
    const Shares shares = forward_.shares_for(context.threads);
    forward_.run(context, shares);
    for (std::int64_t direction = 0; direction < layer_.directions; ++direction) {
      forward_.load_state(context, dhidden_, direction, total(context, direction, of_hidden));
      forward_.load_state(context, dcell_, direction, total(context, direction, of_cell));
      fill_with_zeros(total(context, direction, of_peepholes), 3 * layer_.batch, totals_.pitch);
    }
    for (std::int64_t round = 0; round < shares.rounds() && layer_.batch > 0; ++round) {
      shares.run(
          context, round, {0, layer_.steps + 1},
          [&](const auto&... where) { step_back(context, where...); },
          [](std::int64_t /*forerunner*/, int /*worker*/) {});
    }
    for (std::int64_t direction = 0; direction < layer_.directions; ++direction) {
      forward_.store_state(context, dinitial_hidden_, direction,
                           total(context, direction, of_hidden));
      forward_.store_state(context, dinitial_cell_, direction, total(context, direction, of_cell));
    }
    if (needs_x_) copy_x(context);
    *reinterpret_cast<float*>(context.workspace + one_at_) = 1;
    for (const InnerMatmul& matmul : matmuls_) matmul.run(context, matmuls_at_);
  }

 private:
  // What is carried from step to step, as a block [B, H] each. There are three of peepholes.
  static constexpr std::int64_t of_hidden = 0;
  static constexpr std::int64_t of_cell = 1;
  static constexpr std::int64_t of_peepholes = 2;
  static constexpr std::int64_t total_kinds = 5;

  std::int64_t total_row(std::int64_t direction, std::int64_t kind) const {
    return (direction * total_kinds + kind) * layer_.batch;
  }
  Block total(const Context& context, std::int64_t direction, std::int64_t kind) const {
    return totals_.at(context, total_row(direction, kind));
  }
  std::int64_t column_of(std::int64_t direction, std::int64_t gate) const {
    return (direction * layer_.gates + gate) * layer_.units;
  }
  Block dsums_of(const Context& context, std::int64_t direction, std::int64_t step,
                 std::int64_t gate = 0) const {
    return dsums_.at(context, layer_.time_of(direction, step) * layer_.batch,
                     column_of(direction, gate));
  }
  /// A GRU's new gate has a product of its own, since the reset gate acts on it.
  std::vector<Range> gate_groups() const {
    if (is_gru_) return {{0, 2}, {2, 3}};
    return {{0, layer_.gates}};
  }

  /// With all steps done, it only completes the gradient of the initial state.
  void step_back(const Context& context, const Share& share, std::int64_t done, std::int64_t phase,
                 int worker) const {
    const std::int64_t direction = share.direction;
    const std::int64_t step = layer_.steps - 1 - done;
    const Block products = forward_.products(context, worker);
    for_each_block(share, done, [&](Range rows, Range units) {
      const auto multiply = [&](int group, std::int64_t of_step, ConstBlock left) {
        const LiveRows live = forward_.live_at(context, layer_.time_of(direction, of_step));
        if (const Range hull = live.hull(rows); hull.size() > 0) {
          weights_[group].multiply(context, direction, from(left, hull.begin), hull.size(), units,
                                   from(products, hull.begin - rows.begin));
        }
        return live;
      };
      const auto add_products = [&](Range run, bool is_live) {
        for (std::int64_t row = run.begin; is_live && row < run.end; ++row) {
          float* const sum = total(context, direction, of_hidden).row(row) + units.begin;
          std::transform(sum, sum + units.size(), products.row(row - rows.begin), sum, std::plus());
        }
      };
      if (phase == 0 && done > 0) {
        multiply(0, step + 1, dsums_of(context, direction, step + 1))
            .for_each_run(rows, add_products);
        if (layer_.options.cell == Cell::gru_reset_product) {
          multiply(1, step + 1,
                   forward_.second.at(context, forward_.state_row(direction, step + 2)))
              .for_each_run(rows, add_products);
        }
      }
      if (step < 0) return;
      if (phase == 1) multiply(1, step, dsums_of(context, direction, step, 2));
      const LiveRows live = forward_.live_at(context, layer_.time_of(direction, step));
      live.for_each_run(rows, [&](Range run, bool is_live) {
        const GateBlock block = forward_.block_at(context, share, step, run, units,
                                                  from(products, run.begin - rows.begin));
        const GateGradients gradients = gradients_at(context, direction, step, run, units, block);
        if (!is_live) {
          if (phase == 0) clear(block, gradients);
          return;
        }
        if (phase == 0) load_dy(context, direction, step, run, units, block.products);
        forward_.kernels[phase].backward(block, gradients);
      });
    });
  }

  /// The room for products is free in a step's first phase, and holds dy.
  GateGradients gradients_at(const Context& context, std::int64_t direction, std::int64_t step,
                             Range rows, Range units, const GateBlock& block) const {
    const auto own = [&](Block all) { return from(all, rows.begin, units.begin); };
    const auto carried = [&](std::int64_t kind) { return own(total(context, direction, kind)); };
    return {.dy = block.products,
            .dhidden = carried(of_hidden),
            .dcell = carried(of_cell),
            .dsums = own(dsums_of(context, direction, step)),
            .gate_pitch = layer_.units,
            .dpeepholes = {carried(of_peepholes), carried(of_peepholes + 1),
                           carried(of_peepholes + 2)}};
  }

  void load_dy(const Context& context, std::int64_t direction, std::int64_t step, Range rows,
               Range units, Block to) const {
    dy_.grid.load(dy_.tensor(context.arguments),
                  {layer_.time_of(direction, step) * layer_.batch + rows.begin, rows.size(),
                   direction * layer_.units + units.begin, units.size()},
                  to);
  }

  /// Zeros what the matmuls will read of a step beyond its sequence's length.
  void clear(const GateBlock& block, const GateGradients& gradients) const {
    for (std::int64_t gate = 0; gate < layer_.gates; ++gate) {
      fill_with_zeros(from(gradients.dsums, 0, gate * layer_.units), block.rows, block.units);
    }
    fill_with_zeros(block.hidden, block.rows, block.units);
    if (is_gru_) fill_with_zeros(block.next_second, block.rows, block.units);
  }

  void copy_x(const Context& context) const {
    const double cycles = copying_cycles * rows_ * layer_.inputs;
    for_each_index(context, layer_.steps, cycles, [&](std::int64_t time, int /*worker*/) {
      const LiveRows live = forward_.live_at(context, time);
      live.for_each_run({0, layer_.batch}, [&](Range run, bool is_live) {
        const Rect rect = {time * layer_.batch + run.begin, run.size(), 0, layer_.inputs};
        const Block to = x_.at(context, rect.row);
        if (!is_live) return fill_with_zeros(to, rect.rows, rect.columns);
        forward_.x.grid.load(forward_.x.tensor(context.arguments), rect, to);
      });
    });
  }

  /// So many rows and columns of an area, from this row and column on.
  static View matrix(const Area& area, const Rect& rect) {
    return {{f32, {rect.rows, rect.columns}, {area.pitch, 1}},
            area.offset + (rect.row * area.pitch + rect.column) * float_bytes};
  }

  void add_matmul(const Request& request, const View& x, const View& w, const View& result) {
    if (result.spec.elements() > 0) matmuls_.emplace_back(request, std::array{x, w, result});
  }

  /// Some rows of one direction of a gradient [D, rows, columns] or [D, rows]: the product of the
  /// left factor's transpose with the right factor, or without one, the sums of its columns.
  void add_sums(const Request& request, Role role, std::int64_t direction, std::int64_t first_row,
                View left, const std::optional<View>& right = {}) {
    if (!request.problem.has(role)) return;
    const TensorSpec& whole = request.problem[role];
    const std::int64_t offset =
        (direction * whole.strides[0] + first_row * whole.strides[1]) * bits_of(whole.type) / 8;
    const std::int64_t depth = left.spec.dims[0];
    const std::int64_t count = left.spec.dims[1];
    if (!right) {
      return add_matmul(request, {{f32, {1, depth}, {0, 0}}, one_at_}, left,
                        {{whole.type, {1, count}, {0, whole.strides[1]}}, offset, role});
    }
    left.spec = {f32, {count, depth}, {1, left.spec.strides[0]}};
    add_matmul(request, left, *right,
               {{whole.type, {count, whole.dims[2]}, whole.strides.from(1)}, offset, role});
  }

  void add_matmuls(const Request& request) {
    const std::int64_t units = layer_.units;
    const std::int64_t depth = column_of(layer_.directions, 0);
    const Dims& dims = request.problem[Role::x].dims;
    add_matmul(request,
               {{f32, {dims[0], dims[1], depth}, {dims[1] * dsums_.pitch, dsums_.pitch, 1}},
                dsums_.offset},
               {{request.problem[Role::w].type, {1, depth, dims[2]}, {0, dims[2], 1}}, 0, Role::w},
               {request.problem[Role::result], 0, Role::result});
    for (std::int64_t direction = 0; direction < layer_.directions; ++direction) {
      const auto dsums = [&](Range gates) {
        return matrix(dsums_, {0, rows_, column_of(direction, gates.begin), gates.size() * units});
      };
      const View all = dsums({0, layer_.gates});
      add_sums(request, Role::dw, direction, 0, all, matrix(x_, {0, rows_, 0, layer_.inputs}));
      add_sums(request, Role::dbias, direction, 0, all);

      const std::int64_t earliest = layer_.time_of(direction, 0);
      const View hidden =
          matrix(forward_.hidden, {forward_.state_row(direction, earliest), rows_, 0, units});
      const View second =
          matrix(forward_.second, {forward_.state_row(direction, earliest + 1), rows_, 0, units});
      for (const Range gates : gate_groups()) {
        const Cell cell = gates.begin > 0 ? layer_.options.cell : Cell::plain;
        const View dproducts = cell == Cell::gru_reset_product ? second : dsums(gates);
        add_sums(request, Role::drecurrence, direction, gates.begin * units, dproducts,
                 cell == Cell::gru ? second : hidden);
        add_sums(request, Role::drecurrence_bias, direction, gates.begin * units, dproducts);
      }
      for (std::int64_t gate = 0; gate < 3; ++gate) {
        add_sums(
            request, Role::dpeepholes, direction, gate * units,
            matrix(totals_, {total_row(direction, of_peepholes + gate), layer_.batch, 0, units}));
      }
    }
  }

  Recurrence forward_;
  RecurrentLayer layer_;
  bool is_gru_;
  std::int64_t rows_;
  Area dsums_;
  Area x_;
  Area totals_;
  std::int64_t one_at_;
  SlotGrid dy_;
  std::optional<SlotGrid> dhidden_;
  std::optional<SlotGrid> dcell_;
  std::optional<SlotGrid> dinitial_hidden_;
  std::optional<SlotGrid> dinitial_cell_;
  bool needs_x_;
  std::vector<GateWeights> weights_;  ///< For each of `gate_groups`.
  std::vector<InnerMatmul> matmuls_;
  std::int64_t matmuls_at_ = 0;
};

}  // namespace

Engine cpu_recurrent_gradient() {
  std::vector<Need> conditions = {needs::single_precision(), needs::no_epilogue(),
                                  needs::layout(Role::w, row_major)};
  for (const Role role :
       {Role::dw, Role::drecurrence, Role::dbias, Role::drecurrence_bias, Role::dpeepholes}) {
    conditions.push_back(needs::type(role, {f32, bf16, f16}));
  }
  return with_pass<Backward>({.name = "cpu.recurrent.gradient",
                              .ops = {OpKind::recurrent_gradient},
                              .needs = std::move(conditions),
                              .priority = {{.priority = 50}}});
}

}  // namespace keirin::engines

// Random running sums, ranges, random numbers, padding and Fourier transforms.
#include "tests/conformance/random_graph.hpp"

namespace keirin::test {
namespace {

Tensor scanning(Drawing& drawing, OpKind /*kind*/) {
  Dice& dice = drawing.dice;
  const Dims dims = drawing.shape(dice.between(1, 4));
  return scan(drawing.tensors.input(drawing.tensors.any_type_at_all(), dims),
              {dice.pick({ReduceMode::sum, ReduceMode::product}), dice.between(0, dims.size() - 1),
               dice.one_in(2), dice.one_in(2)});
}

Tensor counting(Drawing& drawing, OpKind /*kind*/) {
  const Type type = drawing.dice.pick({f32, f32, bf16, f16, f64, s32, s64, u32, u64});
  const Tensor start = drawing.tensors.dense(type, {});
  const Tensor step = drawing.tensors.dense(type, {});
  return arange(start, step, drawing.shape(1)[0]);
}

Tensor padding(Drawing& drawing, OpKind /*kind*/) {
  Dice& dice = drawing.dice;
  Dims dims = drawing.shape(dice.between(1, 4));
  const Dims none = Dims::filled(dims.size(), 0);
  PadOptions options{none, none, dice.pick({PadMode::edge, PadMode::reflect, PadMode::wrap})};
  for (int margins = dice.between(1, 4); margins > 0; --margins) {
    const int axis = dice.between(0, dims.size() - 1);
    dims[axis] = std::max<std::int64_t>(dims[axis], 1);
    (dice.one_in(2) ? options.before : options.after)[axis] =
        dice.between(1, dims.size() > 2 ? 3 : 20);
  }
  const Type type = dice.one_in(10) ? dice.pick({s4, u4}) : drawing.tensors.any_type_at_all();
  return pad(drawing.tensors.input(type, dims), options);
}

Tensor transforming(Drawing& drawing, OpKind /*kind*/) {
  Dice& dice = drawing.dice;
  Dims dims;
  for (int axes = dice.between(0, 2); axes > 0; --axes) dims.push_back(drawing.narrow());
  const std::int64_t length = dice.one_in(4) ? dice.pick({30, 100, 128, 131}) : dice.between(1, 33);
  const bool inverse = dice.one_in(2);
  dims.push_back(inverse ? length / 2 + 1 : length);
  if (inverse) dims.push_back(2);
  const Tensor x = drawing.tensors.input(dice.one_in(8) ? f64 : drawing.tensors.float_type(), dims);
  return inverse ? irfft(x, length) : rfft(x);
}

Tensor sampling(Drawing& drawing, OpKind /*kind*/) {
  return random_numbers(drawing.tensors.input(s64, {2}), drawing.shape(1),
                        drawing.dice.up_to(Distribution::normal));
}

const Draws numbers({OpKind::random_numbers}, sampling);
const Draws scans({OpKind::scan}, scanning);
const Draws ranges({OpKind::arange}, counting);
const Draws pads({OpKind::pad}, padding);
const Draws transforms({OpKind::real_fft}, transforming);

}  // namespace
}  // namespace keirin::test

// The end of a quantised layer's epilogue, as one pass from sums to bytes. The one Epilogue would
// take up to a dozen, which for a layer with few input channels is as long as its products take.
#pragma once

#include "engines/cpu/simd/grid.hpp"

namespace keirin::engines {

/// Stores as 8-bit integers the sums, or quantize(sums), or with a residual of such integers
/// quantize(relu(dequantize(quantize(sums)) + dequantize(residual))), whose relu is optional. Every
/// step is computed as the graph has it, so the Epilogue would give the same bits.
class Requantizer {
 public:
  /// Nothing unless that is all that is left of the problem's epilogue.
  static std::optional<Requantizer> of(const Problem& problem, const GridAxes& axes,
                                       InstructionSet set);

  /// Does nothing, and returns false, unless the rectangle is whole vectors of evenly spaced rows,
  /// and the scales and zero points are of the ordinary kind.
  bool finish(const Arguments& arguments, const Rect& rect, ConstBlock sums) const;

  enum class Kind : std::uint8_t { plain, quantized, residual };

  /// The scale and zero point of each quantising or dequantising: as values, or as their slots.
  template <class T>
  struct Parameters {
    struct Pair {
      T scale;
      T zero_point;
    };
    Pair of_result;
    Pair of_sums;     ///< As they are quantised, before the residual is added.
    Pair of_rounded;  ///< As those are dequantised again.
    Pair of_residual;
  };

  struct Call {
    ConstBlock sums;
    std::int64_t rows;
    std::int64_t columns;
    BlockOf<std::byte> result;
    BlockOf<std::byte> residual;
    Parameters<float> parameters;
    float floor;  ///< 0 for a relu, and otherwise -inf.
  };

 private:
  Requantizer(SlotGrid result, InstructionSet set) : result_(result), set_(set) {}
  bool match(const Problem& problem, const GridAxes& axes);

  SlotGrid result_;
  InstructionSet set_;
  Kind kind_ = Kind::plain;
  std::optional<SlotGrid> residual_;
  Parameters<std::optional<int>> slots_ = {};
  bool rectifies_ = false;
};

}  // namespace keirin::engines

// The values of --attr-scales, --attr-zero-points and --attr-post-ops.
#pragma once

#include <keirin/operation.hpp>

#include "cli/batch/words.hpp"

namespace keirin::cli {

/// A pointwise function under benchdnn's name for it.
struct Algorithm {
  std::string name;
  Function function = Function::linear;
  bool from_result = false;  ///< A `_dst` form, whose gradient reads the forward result.
};

Algorithm read_eltwise(std::string_view word);
Algorithm read_binary(std::string_view word);

/// The scale or the zero point of one argument.
struct Quantizer {
  enum class Kind : std::uint8_t { scale, zero_point };
  std::string argument;
  std::string mask;  ///< A policy's name, or the bits in decimal.
  double value = 0;  ///< If there is only one.
  std::string type = {};
  Dims groups = {};  ///< The tile of the last two axes that one value covers.

  bool single() const { return mask == "common" || mask == "host_scalar" || mask == "0"; }
};

std::vector<Quantizer> read_quantizers(std::string_view text, Quantizer::Kind kind);
std::string spell_quantizers(std::string_view text, Quantizer::Kind kind);

/// A tensor that a post-op reads.
struct PostOperand {
  std::string type = {};
  std::string mask = "common";
  std::string tag = "any";
  Dims strides = {};
};

struct PostOp {
  enum class Kind : std::uint8_t { sum, eltwise, binary, select, depthwise };
  Kind kind = Kind::eltwise;
  std::string spelling = {};
  Formula formula = {};      ///< A sum's scale is alpha, and its zero point beta.
  PostOperand operand = {};  ///< A sum has only a type, or not even that.
  PostOperand condition = {};
};

std::vector<PostOp> read_post_ops(std::string_view text);
std::string spell_post_ops(std::string_view text);

}  // namespace keirin::cli

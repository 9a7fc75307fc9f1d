// What drivers share: from a case's types, tags and attributes to the tensors of a graph.
#pragma once

#include <keirin/functions.hpp>
#include <set>

#include "cli/batch/attributes.hpp"
#include "cli/batch/case.hpp"
#include "cli/batch/tags.hpp"
#include "cli/check/setup.hpp"
#include "cli/drivers/skip.hpp"

namespace keirin::cli {

/// Throws Skip, UsageError if the options do not fit the descriptor, or the library's Error.
Setup translate(const Case& given, bool for_saturating_kernels = false);

/// A tensor in memory.
struct Storage {
  Type type;
  Dims dims;
  Format layout = row_major;
};

/// The driver's principal output.
struct Destination {
  std::string name = "dst";
  Type type = f32;
  Format layout = any_layout;
  Strictness strictness = {};
  double terms = 1;
  OptionalTensor in_place = {};  ///< The input that it overwrites under --inplace.
};

class Translator {
 public:
  /// `as_hint` turns a backward case into the forward one that comes before it.
  Translator(const Case& source, bool as_hint);

  const Case& given;
  const Descriptor descriptor;
  const std::vector<PostOp> post_ops;
  Setup setup;
  /// The axis that `per_oc` means for scales and zero points, and for a binary post-op's operand.
  int quantized_channel_axis = 1;
  int operand_channel_axis = 1;

  std::string direction() const;
  bool backward() const { return direction().starts_with("BWD"); }
  bool training() const { return direction() != "FWD_I"; }

  /// From one field of an option.
  Type type(std::string_view option, int field = 0) const;
  /// A tag that the option lacks is `any`. A field of --strides takes the tag's place.
  Format layout(std::string_view option, const Dims& dims, int field = 0, int strides = -1) const;

  /// Of a blocked one, the graph's input is the stored form, and this gives the tensor in it.
  Tensor input(const std::string& name, const Storage& storage, Fill fill);
  /// An input that holds the forward setup's output of this name.
  Tensor saved(const std::string& name, const Storage& storage) { return input(name, storage, {}); }
  /// A constant laid out as `preferred` if its layout is open, and otherwise an input.
  Tensor weights(const Storage& storage, const Fill& fill, const Layout& preferred = row_major,
                 const std::string& name = "wei");

  std::optional<Quantizer> quantizer(std::string_view argument, Quantizer::Kind kind) const;
  /// The scale and the zero point of "src", "wei" and the like. Those of constant weights are
  /// constants. For weights, `per_oc` may cover several axes, which `channel_mask` gives.
  Quantization quantization(const std::string& argument, const Dims& dims, int channel_mask = 0);
  /// Times the argument's scale, if it has one.
  Tensor scaled(const Tensor& value, const std::string& argument);

  /// Makes `value`, as it is, an output.
  void output(const Tensor& value, const Destination& destination);
  /// Applies the post-ops and the destination's scale and zero point first, and widens the
  /// strictness by what they may add.
  void finish(Tensor value, Destination destination);

 private:
  friend Setup translate(const Case& given, bool for_saturating_kernels);

  Tensor constant(const std::string& name, const Storage& storage, const Fill& fill);
  OptionalTensor quantizer_tensor(const std::string& argument, Quantizer::Kind kind,
                                  const Dims& dims, int channel_mask);
  Tensor post_operand(const PostOperand& operand, const Dims& dims, int channel_axis, Fill fill);
  Tensor apply(const PostOp& post_op, const Tensor& value, const Destination& destination);
  void allow_for_attributes(Destination& destination) const;
  void require_all_attributes_used() const;

  bool as_hint_;
  bool constant_weights_ = false;
  OptionalTensor summand_ = {};  ///< The destination's old contents, which `sum` reads.
  std::set<std::string> used_ = {};
  /// The graph's tensor for each blocked input, and its format.
  std::map<Uid, std::pair<Tensor, Format>> stored_forms_ = {};
};

Type type_of(std::string_view name);
Format format_of(std::string_view tag, int rank);
/// oneDNN does its arithmetic on integers in f32, where Keirin would do it in integers.
Tensor as_float(const Tensor& tensor);
/// Without a scale and a zero point, the tensor itself.
Tensor dequantized(const Tensor& tensor, const Quantization& quantization);
/// The zero point's value, or if it has many, the middle of those that it is filled with.
double centre_of(const Quantizer& zero_point);
/// `dims`, with 1 wherever the mask's bit is clear.
Dims masked(Dims dims, std::int64_t mask);

}  // namespace keirin::cli

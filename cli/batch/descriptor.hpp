// Problem descriptors: lists of dimensions (`8x32:32x16`) and keyed ones (`ic3ih224oc64kh7`).
#pragma once

#include <map>

#include "cli/batch/words.hpp"

namespace keirin::cli {

/// What a driver's descriptors look like.
struct DescriptorForm {
  enum class Kind : std::uint8_t {
    lists,
    keyed,
    transposed,  ///< Keyed, and the window slides over the output.
    verbatim,
  };
  Kind kind = Kind::lists;
  int tensors = 1;  ///< How many lists; 0 is any number.
  /// In the order of a reproducer. A key of one letter, other than g, stands for three: with d, h
  /// and w after it.
  Words keys = {};
  /// Those of the keys that are the driver's own numbers. One without a default is required.
  struct Parameter {
    std::optional<double> initial;
    bool is_whole = false;
  };
  std::map<std::string, Parameter> parameters = {};
  bool dilation_makes_axis = true;  ///< Whether an axis that has nothing else is present.
  bool may_be_grouped = false;      ///< The second list may have an axis more than the first.
};

/// One spatial axis of a keyed descriptor. What the form lacks is 0.
struct Axis {
  std::int64_t input = 0;
  std::int64_t output = 0;
  std::int64_t taps = 0;
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t gap = 0;  ///< Between taps: benchdnn's dilation, which is one less than ours.
  std::int64_t padding_end = 0;

  bool operator==(const Axis&) const = default;
};

struct Descriptor {
  static constexpr std::int64_t default_batch = 2;

  std::string name = {};  ///< Verbatim, quotes included.
  std::string verbatim = {};
  std::string lacked = {};  ///< What Keirin would need to hold it, in which case it stays verbatim.
  std::vector<Dims> tensors = {};

  std::int64_t groups = 0;  ///< 0 if not given.
  std::int64_t batch = default_batch;
  std::int64_t input_channels = 0;
  std::int64_t output_channels = 0;
  std::map<std::string, double> parameters = {};
  std::vector<Axis> axes = {};

  /// `leading`, followed by one field of each axis.
  Dims along(std::int64_t Axis::* field, Dims leading = {}) const;
  Dims dilation() const;
  /// How often the layer occurs in its model: the N of a name that ends in `*N`, or 1.
  std::int64_t weight() const;
  std::string bare_name() const;  ///< Without quotes.
};

Descriptor read_descriptor(std::string_view text, const DescriptorForm& form);
/// `in_full` spells out what a reproducer leaves to defaults.
std::string spell_descriptor(const Descriptor& descriptor, const DescriptorForm& form,
                             bool in_full);

}  // namespace keirin::cli

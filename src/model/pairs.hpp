// Which inputs and outputs a State pairs, and the shapes that they start with.
#pragma once

#include <keirin/model.hpp>

namespace keirin::detail {

struct Pair {
  int input = 0;  ///< These two are positions in the signature.
  int output = 0;
  int axis = -1;  ///< Along which it grows, if it is a cache.
  bool has_slack = false;

  auto operator<=>(const Pair&) const = default;
};

/// The pairs that `names` lists, from input to output. Without any, each past goes with its
/// present.
std::vector<Pair> pairs_of(const Signature& signature, std::map<std::string, std::string> names);

/// For the first call, whose other inputs are `given`, by their positions in the signature. A cache
/// is empty, and so is any axis that they do not tell.
Dims first_dims(const Signature& signature, const Pair& pair,
                std::span<const std::optional<Array>> given);

/// That of the port with this name, or -1.
int position_of(const std::vector<ModelPort>& ports, std::string_view name);

}  // namespace keirin::detail

#include "src/model/pairs.hpp"

#include "src/core/fail.hpp"

namespace keirin::detail {
namespace {

using Names = std::map<std::string, std::string>;

/// The keys of an encoder are computed once, and later calls give nothing useful for them.
bool is_of_encoder(std::string_view name) {
  return name.find("encoder") != std::string_view::npos ||
         name.find("cross") != std::string_view::npos;
}

Names usual_names(const Signature& signature) {
  Names names;
  for (const ModelPort& port : signature.inputs) {
    for (const std::string_view past : {"past_key_values", "past"}) {
      const std::size_t at = port.name.find(past);
      if (at == std::string::npos || is_of_encoder(port.name)) continue;
      const std::string present = std::string(port.name).replace(at, past.size(), "present");
      if (position_of(signature.outputs, present) >= 0) names.emplace(port.name, present);
    }
  }
  if (names.empty()) {
    fail(
        "new_state: no input named \"past...\" has an output named \"present...\", so the state "
        "needs its pairs");
  }
  return names;
}

/// The axis of a port that has this name, or -1.
int axis_named(const ModelPort& port, const Dimension& name) {
  if (!port.dims || name == Dimension("")) return -1;
  const auto found = std::ranges::find(*port.dims, name);
  return found == port.dims->end() ? -1 : static_cast<int>(found - port.dims->begin());
}

/// The first open axis after the batch whose size no other input tells. Exporters may give the
/// positions of a cache the name of the new tokens', so failing that it is the usual one. Axis 0 is
/// taken for the batch, unless another is, or there is no other.
int growing_axis(const Signature& signature, const ModelPort& port, const Names& names) {
  const Dims open = port.open_axes();
  const auto is_told = [&](std::int64_t axis) {
    return std::ranges::any_of(signature.inputs, [&](const ModelPort& other) {
      return !names.contains(other.name) && axis_named(other, (*port.dims)[axis]) >= 0;
    });
  };
  for (const std::int64_t axis : open) {
    if (axis > 0 && !is_told(axis)) return static_cast<int>(axis);
  }
  const auto rank = static_cast<int>(port.dims->size());
  if (open.contains(0) && !is_told(0) && (open.size() > 1 || rank == 1)) return 0;
  return rank >= 4 && open.contains(rank - 2) ? rank - 2 : -1;
}

}  // namespace

int position_of(const std::vector<ModelPort>& ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &ModelPort::name);
  return found == ports.end() ? -1 : static_cast<int>(found - ports.begin());
}

std::vector<Pair> pairs_of(const Signature& signature, Names names) {
  if (names.empty()) names = usual_names(signature);
  const bool uses_slack = signature.slack && !names.contains(signature.slack->mask) &&
                          std::ranges::includes(names, signature.slack->caches);
  const auto rank_of = [&](const std::string& input) {
    const int position = position_of(signature.inputs, input);
    return position < 0 ? 0
                        : signature.inputs[position].dims.value_or(std::vector<Dimension>()).size();
  };
  const auto is_of_heads = [&](const auto& cache) { return rank_of(cache.first) == 4; };
  if (uses_slack && (rank_of(signature.slack->mask) != 2 ||
                     !std::ranges::all_of(signature.slack->caches, is_of_heads))) {
    fail("new_state: the signature's slack needs a mask of rank 2 and caches of rank 4");
  }
  std::vector<Pair> pairs;
  for (const auto& [input, output] : names) {
    Pair pair = {position_of(signature.inputs, input), position_of(signature.outputs, output)};
    if (pair.input < 0) fail("new_state: the model has no input \"{}\"", input);
    if (pair.output < 0) fail("new_state: the model has no output \"{}\"", output);
    if (std::ranges::count(pairs, pair.output, &Pair::output) > 0) {
      fail("new_state: the output \"{}\" is in two pairs", output);
    }
    const ModelPort& port = signature.inputs[pair.input];
    if (const Type given = signature.outputs[pair.output].type; given != port.type) {
      fail("new_state: \"{}\" is {}, but \"{}\" is {}", input, name_of(port.type), output,
           name_of(given));
    }
    if (!port.dims) fail("new_state: the model does not declare the shape of \"{}\"", input);
    pair.has_slack = uses_slack && signature.slack->caches.contains(input);
    pair.axis = pair.has_slack ? 2 : growing_axis(signature, port, names);
    pairs.push_back(pair);
  }
  std::ranges::sort(pairs);
  return pairs;
}

Dims first_dims(const Signature& signature, const Pair& pair,
                std::span<const std::optional<Array>> given) {
  const auto size_of = [&](int axis, const Dimension& declared) -> std::int64_t {
    if (const auto* const fixed = std::get_if<std::int64_t>(&declared)) return *fixed;
    if (axis == pair.axis) return 0;
    for (std::size_t input = 0; input < given.size(); ++input) {
      const int namesake = given[input] ? axis_named(signature.inputs[input], declared) : -1;
      if (namesake >= 0) return given[input]->spec.dims[namesake];
    }
    const auto batched = std::ranges::find_if(
        given, [](const std::optional<Array>& array) { return array && array->spec.rank() > 0; });
    return axis == 0 && batched != given.end() ? (*batched)->spec.dims[0] : 0;
  };
  Dims dims;
  for (const Dimension& declared : *signature.inputs[pair.input].dims) {
    dims.push_back(size_of(dims.size(), declared));
  }
  return dims;
}

}  // namespace keirin::detail

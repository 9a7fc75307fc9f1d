// Types, tags, inputs and outputs. The attributes are in attributes.cpp.
#include "cli/drivers/translator.hpp"

#include <fmt/format.h>

#include "cli/drivers/blocked.hpp"

namespace keirin::cli {
namespace {

void require_known_features(const Case& given) {
  if (given["encoding"].find_first_not_of(':') != std::string::npos) lack("sparse encodings");
  if (given.changed("grouped")) lack("grouped encodings");
  if (given.changed("oflag")) lack("--oflag");
  if (given.changed("attr-dropout") && given.field("attr-dropout", 0) != "0") lack("dropout");
  if (given["attr-rounding-mode"].find("stochastic") != std::string::npos) {
    lack("stochastic rounding");
  }
}

/// At least the elements of any of the problem's tensors.
double most_elements(const Descriptor& shape) {
  const auto size = [](std::int64_t count) { return std::max<double>(count, 1); };
  double elements = size(shape.batch) * size(shape.input_channels) * size(shape.output_channels);
  for (const Axis& axis : shape.axes) elements *= std::max({axis.input, axis.output, axis.taps});
  for (int axis = 0; !shape.tensors.empty() && axis < shape.tensors[0].size(); ++axis) {
    elements *= size(
        std::ranges::max(shape.tensors, {}, [&](const Dims& dims) { return dims[axis]; })[axis]);
  }
  return elements;
}

Numerics numerics_of(const Case& given) {
  const std::string& sums = given["attr-acc-mode"];
  const bool narrow_sums = sums == "relaxed" || sums == "any" || sums == "f16";
  return {detail::listed_value<MathMode>(given.field("attr-fpmath", 0)).value(),
          narrow_sums ? Accumulation::relaxed : Accumulation::strict,
          given.flag("attr-deterministic") || given.mode_is("B")};
}

Dims stored_dims(const BlockedLayout& layout, const Dims& dims) try {
  return fix(layout.stored_dims(dims));
} catch (const Error& error) {
  if (error.code() != ErrorCode::unsupported) throw;
  lack(fmt::format("more than {} dimensions", max_rank));
}

/// In place, the two sides must have one type, and one tag unless the output's is `any`.
void require_in_place_possible(const Case& given, Type input, Type output) {
  require(input == output, "in place, the input and the output have one type");
  const bool one_option = !given["tag"].empty();
  const std::string source = given.field(one_option ? "tag" : "stag", 0);
  const std::string destination = one_option ? given.field("tag", 1) : given["dtag"];
  require(destination.empty() || destination == "any" || destination == "undef" ||
              destination == source,
          "in place, the input and the output have one tag");
}

}  // namespace

Type type_of(std::string_view name) {
  if (name == "boolean") return u8;
  if (const std::optional<Type> type = type_named(name)) return *type;
  require(name != "undef", "a tensor needs a type");
  throw Skip{fmt::format("Data type not supported: {}", name)};
}

Tensor as_float(const Tensor& tensor) {
  return is_integer(tensor.type()) ? convert(tensor, f32) : tensor;
}

Format format_of(std::string_view tag, int rank) {
  if (tag == "grouped") lack("grouped encodings");
  return layout_of(tag, rank);
}

Setup translate(const Case& given, bool for_saturating_kernels) {
  require_known_features(given);
  Translator translator(given, false);
  if (!translator.descriptor.lacked.empty()) lack(translator.descriptor.lacked);
  translator.setup.for_saturating_kernels = for_saturating_kernels;
  if (most_elements(translator.descriptor) > 0x1p62) fail("the problem's sizes overflow 64 bits");
  given.driver().translate(translator);
  translator.require_all_attributes_used();
  if (translator.backward()) {
    Translator forward(given, true);
    given.driver().translate(forward);
    translator.setup.forward = std::make_unique<Setup>(std::move(forward.setup));
  }
  return std::move(translator.setup);
}

Translator::Translator(const Case& source, bool as_hint)
    : given(source),
      descriptor(source.descriptor()),
      post_ops(read_post_ops(source["attr-post-ops"])),
      setup{.numerics = numerics_of(source)},
      as_hint_(as_hint) {}

std::string Translator::direction() const { return as_hint_ ? "FWD_D" : given["dir"]; }

Type Translator::type(std::string_view option, int field) const {
  return type_of(given.field(option, field));
}

Format Translator::layout(std::string_view option, const Dims& dims, int field, int strides) const {
  const std::string tag = given.field(option, field);
  const std::string steps = strides < 0 ? "" : given.field("strides", strides);
  if (steps.empty()) return format_of(tag.empty() ? "any" : tag, dims.size());
  const Words initial =
      split(std::ranges::find(given.driver().options, option, &Option::name)->initial, ':');
  if (!tag.empty() && tag != initial[field]) {
    fail("a tensor has both the strides {} and the tag {}", steps, tag);
  }
  return strided(read_dims(steps));
}

Tensor Translator::input(const std::string& name, const Storage& storage, Fill fill) {
  if (!storage.layout.blocks.empty()) {
    const BlockedLayout layout = storage.layout.blocked();
    const Tensor stored = input(name, {storage.type, stored_dims(layout, storage.dims)},
                                blocked_fill(fill, name, layout, storage.dims));
    Tensor tensor = from_blocked(stored, layout, storage.dims);
    stored_forms_.emplace(tensor, std::pair(stored, storage.layout));
    return tensor;
  }
  Tensor tensor = setup.graph.input(name, storage.type, storage.dims, storage.layout);
  setup.inputs.push_back({tensor, name, std::move(fill), name.starts_with("wei")});
  return tensor;
}

Tensor Translator::constant(const std::string& name, const Storage& storage, const Fill& fill) {
  double elements = 1;
  for (const std::int64_t size : storage.dims) elements *= size;
  require_memory(2 * elements * bits_of(storage.type) / 8);  // With its packed form.
  const TensorSpec spec = {storage.type, storage.dims, storage.layout.strides_for(storage.dims)};
  return setup.graph.constant(name, spec.type, spec.dims, setup.make_constant(fill, name, spec),
                              storage.layout);
}

Tensor Translator::weights(const Storage& storage, const Fill& fill, const Layout& preferred,
                           const std::string& name) {
  if (storage.layout.kind != Layout::Kind::open) return input(name, storage, fill);
  // A hint is planned and never run, so constants would be filled and packed for nothing.
  constant_weights_ = !as_hint_;
  const Storage settled = {storage.type, storage.dims, preferred};
  return constant_weights_ ? constant(name, settled, fill) : input(name, settled, fill);
}

void Translator::output(const Tensor& value, const Destination& destination) {
  OptionalTensor alias = destination.name == "dst" ? summand_ : std::nullopt;
  if (destination.in_place && given.flag("inplace") && !as_hint_) {
    require(!alias, "sum cannot be in place");
    require(destination.in_place->dims() == value.dims(), "in place, the input is not broadcast");
    require_in_place_possible(given, destination.in_place->type(), destination.type);
    alias = destination.in_place;
  }
  Format layout = destination.layout;
  if (alias && stored_forms_.contains(*alias)) std::tie(alias, layout) = stored_forms_.at(*alias);
  Tensor stored =
      value.type() == destination.type ? value : convert(as_float(value), destination.type);
  Setup::Output result = {
      .name = destination.name, .strictness = destination.strictness, .terms = destination.terms};
  if (!layout.blocks.empty()) {
    const Dims dims = value.dims();
    const BlockedLayout blocked = layout.blocked();
    if (const double elements = stored_dims(blocked, dims).product(); elements > dims.product()) {
      result.strictness.most_zeros =
          1 - (1 - result.strictness.most_zeros) * dims.product() / elements;
      result.is_padding = [=](std::int64_t at) { return !logical_position(at, blocked, dims); };
    }
    stored = to_blocked(stored, blocked);
    layout = row_major;
  }
  result.uid = setup.graph.output(destination.name, stored, layout, {.alias = alias});
  setup.outputs.push_back(std::move(result));
}

}  // namespace keirin::cli

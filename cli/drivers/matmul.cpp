// --matmul, and --ip, which is a matmul of flattened views.
#include "cli/drivers/drivers.hpp"
#include "cli/drivers/products.hpp"

namespace keirin::cli {
namespace {

/// Dimensions that benchdnn withholds until execution are simply planned when known, but its rules
/// for them still say which cases are invalid.
void require_sound_runtime_dims(const Translator& translator,
                                const std::array<Format, 3>& layouts) {
  const auto mask = [&](int field) {
    const std::string text = translator.given.field("runtime_dims_masks", field);
    return text.empty() ? 0 : std::stoll(text);
  };
  const int rank = translator.descriptor.tensors[0].size();
  const std::int64_t rows = 1 << (rank - 2);
  const std::int64_t columns = 1 << (rank - 1);
  const std::array masks = {mask(0), mask(1), (mask(0) & (columns - 1)) | (mask(1) & columns)};
  require(!(masks[0] & columns) == !(masks[1] & rows), "K is withheld on both sides or neither");
  require(masks[0] % rows == masks[1] % rows, "batches are withheld on both sides or neither");
  for (std::size_t i = 0; i < masks.size(); ++i) {
    require(masks[i] == 0 || layouts[i].kind != Layout::Kind::open,
            "a tensor with withheld dimensions has a layout");
  }
}

Dims product_dims(const Dims& x, const Dims& w) {
  if (x.size() < 2) fail("a matmul's tensors have two dimensions or more");
  Dims dims = x;
  for (int axis = 0; axis < x.size() - 2; ++axis) dims[axis] = x[axis] == 1 ? w[axis] : x[axis];
  dims[x.size() - 1] = w.back();
  return dims;
}

void translate_matmul(Translator& translator) {
  const Dims& x_dims = translator.descriptor.tensors[0];
  const Dims& w_dims = translator.descriptor.tensors[1];
  const Dims y_dims = product_dims(x_dims, w_dims);
  const std::array types = {translator.type("dt", 0), translator.type("dt", 1),
                            translator.type("dt", 2)};
  const std::array layouts = {translator.layout("stag", x_dims, 0, 0),
                              translator.layout("wtag", w_dims, 0, 1),
                              translator.layout("dtag", y_dims, 0, 2)};
  require_sound_runtime_dims(translator, layouts);
  translator.quantized_channel_axis = y_dims.size() - 1;

  const double terms = x_dims.back();
  const Factors fills = exact_factors(translator, types[0], types[1], types[2], terms);
  const Tensor source = translator.input("src", {types[0], x_dims, layouts[0]}, fills.first);
  const Tensor weights = translator.weights({types[1], w_dims, layouts[1]}, fills.second);
  const Tensor x = dequantized(source, translator.quantization("src", x_dims));
  Tensor y = matmul(x, dequantized(weights, translator.quantization("wei", w_dims)));
  if (const std::optional<Type> type = bias_type(translator)) {
    y = as_float(y) +
        bias_input(translator, *type, masked(y_dims, translator.given.integer("bia_mask")));
  }
  translator.finish(y, {"dst", types[2], layouts[2], {.most_zeros = terms > 0 ? 0.9 : 1}, terms});
  translator.setup.operations = 2 * terms * y_dims.product();
}

/// Axis 0, and then the others as the source has them in memory, so that they merge into one.
Dims flattening_order(const Layout& layout, const Dims& dims) {
  Dims order = {0};
  for (const std::int64_t axis : TensorSpec{f32, dims, layout.strides_for(dims)}.axis_order()) {
    if (axis != 0) order.push_back(axis);
  }
  return order;
}

void translate_ip(Translator& translator) {
  const Descriptor& shape = translator.descriptor;
  Layer layer = {
      .source = shape.along(&Axis::input, {shape.batch, shape.input_channels}),
      .weights = shape.along(&Axis::input, {shape.output_channels, shape.input_channels}),
      .destination = {shape.batch, shape.output_channels},
      .data_gradient_terms = static_cast<double>(shape.output_channels),
      .most_zeros = 0.3};
  layer.forward_terms = layer.source.from(1).product();
  const Dims order = flattening_order(translator.layout("stag", layer.source), layer.source);
  const auto flatten = [&](const Tensor& tensor) {
    return reshape(transpose(tensor, order), {tensor.dims()[0], tensor.dims().from(1).product()});
  };
  const auto unflatten = [&](const Tensor& matrix, const Dims& dims) {
    Dims permuted = dims;
    Dims inverse = order;
    for (int i = 0; i < order.size(); ++i) {
      permuted[i] = dims[order[i]];
      inverse[order[i]] = i;
    }
    return transpose(reshape(matrix, permuted), inverse);
  };
  layer.constant_layout = ordered(order);
  layer.view_source = flatten;
  layer.view_weights = [&](const Tensor& w) {
    return translator.backward() ? flatten(w) : transpose(flatten(w), {1, 0});
  };
  layer.forward = [](const Tensor& x, const Tensor& w) { return matmul(x, w); };
  layer.data_gradient = [&](const Tensor& dy, const Tensor& w) {
    return unflatten(matmul(dy, w), layer.source);
  };
  layer.weight_gradient = [&](const Tensor& x, const Tensor& dy) {
    return unflatten(matmul(transpose(dy, {1, 0}), x), layer.weights);
  };
  translate_layer(translator, layer);
  translator.setup.operations = 2 * layer.forward_terms * layer.destination.product();
}

}  // namespace

Driver matmul_driver() {
  const Options outer = {
      types_option("SRC:WEI:DST"),
      tag_option("stag", "any"),
      tag_option("wtag", "any"),
      tag_option("dtag", "any"),
      {.name = "encoding", .initial = "", .spell = spell_verbatim, .rival = "grouped"},
      {.name = "grouped", .initial = "", .spell = spell_verbatim, .rival = "encoding"},
      strides_option("SRC:WEI:DST"),
      {"runtime_dims_masks", "0:0", some_fields(spell_integer, 2)}};
  const Options inner = {type_option("bia-dt", "undef"),
                         {.name = "bia_mask",
                          .initial = "2",
                          .spell = spell_integer,
                          .only_with = "bia-dt",
                          .collapses = true}};
  return {"matmul",
          driver_options(outer, inner),
          {.tensors = 2, .may_be_grouped = true},
          "sdt bia_dt stag wtag dtag",
          translate_matmul};
}

Driver ip_driver() {
  return {"ip",
          layer_options({}),
          {.kind = DescriptorForm::Kind::keyed, .keys = {"mb", "ic", "i", "oc"}},
          "dir sdt bia_dt stag wtag dtag",
          translate_ip};
}

}  // namespace keirin::cli

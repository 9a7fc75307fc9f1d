// Reads a `ModelProto`. Each function names the fields of its message as ONNX's schema does.
#include "frontends/onnx/errors.hpp"
#include "frontends/onnx/file/protobuf.hpp"
#include "frontends/onnx/file/weights.hpp"

namespace keirin::detail::onnx {
namespace {

using Messages = std::span<const std::string_view>;

std::vector<std::string> strings_in(Messages views) { return {views.begin(), views.end()}; }

/// The version of ONNX's own domain, or 0.
int opset_in(Messages imports) {
  constexpr Bytes domain{1};
  constexpr Integer version{2};
  static const Schema schema = {domain, version};
  std::int64_t opset = 0;
  for (const std::string_view bytes : imports) {
    const Message entry(schema, bytes);
    if (domain_named(entry[domain]).empty()) opset = std::max(opset, entry[version]);
  }
  if (opset > newest_opset) {
    fail("the model has opset {}, but Keirin knows {} at most", opset, newest_opset);
  }
  return static_cast<int>(opset);
}

std::vector<Dimension> read_shape(std::string_view bytes) {
  constexpr Bytes dim{1}, dim_param{2};
  constexpr Integer dim_value{1};
  static const Schema shape_schema = {dim};
  static const Schema dimension_schema = {dim_value, dim_param};
  const Message shape(shape_schema, bytes);
  if (shape.all(dim).size() > max_rank) refuse(fmt::format("a rank of {}", shape.all(dim).size()));
  std::vector<Dimension> dims;
  for (const std::string_view entry : shape.all(dim)) {
    const Message size(dimension_schema, entry);
    if (size.has(dim_value) && size[dim_value] >= 0) {
      dims.emplace_back(size[dim_value]);
    } else {
      dims.emplace_back(std::string(size[dim_param].empty() ? "?" : size[dim_param]));
    }
  }
  return dims;
}

/// Whether it tells the type of the elements.
bool read_type(std::string_view bytes, ModelPort& port) {
  constexpr Bytes tensor_type{1}, sequence_type{4}, map_type{5}, optional_type{9}, shape{2};
  constexpr Integer elem_type{1};
  static const Schema type_schema = {tensor_type, sequence_type, map_type, optional_type};
  static const Schema tensor_schema = {elem_type, shape};
  const Message type(type_schema, bytes);
  if (type.has(sequence_type)) refuse("sequence_type");
  if (type.has(map_type)) refuse("map_type");
  if (type.has(optional_type)) refuse("optional_type");
  if (!type.has(tensor_type)) return false;
  const Message tensor(tensor_schema, type[tensor_type]);
  if (tensor[elem_type] != 0) port.type = type_with_code(tensor[elem_type]);
  if (tensor.has(shape)) port.dims = read_shape(tensor[shape]);
  return tensor[elem_type] != 0;
}

/// A `ValueInfoProto`.
struct Declaration {
  std::string name;
  std::string_view type;
};

Declaration read_declaration(std::string_view bytes) {
  constexpr Bytes name{1}, type{2};
  static const Schema schema = {name, type};
  const Message info(schema, bytes);
  return {std::string(info[name]), info[type]};
}

/// Whether it has a type. Within a node, one that Keirin lacks counts as none.
bool read_port(std::string_view type, ModelPort& port, bool is_main) {
  try {
    return read_type(type, port);
  } catch (const Error& error) {
    if (is_main) fail_in(fmt::format("\"{}\"", port.name), error);
    return false;
  }
}

/// The type of an output may also be among the graph's `value_info`.
void read_outputs(Messages outputs, Messages value_infos, bool is_main, FileGraph& graph) {
  std::map<std::string, std::string_view> types;
  for (const std::string_view bytes : outputs) {
    const auto [name, type] = read_declaration(bytes);
    ModelPort& port = graph.outputs.emplace_back(ModelPort{name});
    if (read_port(type, port, is_main)) continue;
    for (const std::string_view info : std::exchange(value_infos, {})) {
      const Declaration value = read_declaration(info);
      types[value.name] = value.type;
    }
    if (!read_port(types[name], port, is_main)) graph.untyped.insert(name);
  }
}

std::string name_of_tensor(std::string_view bytes) {
  constexpr Bytes name{8};
  static const Schema schema = {name};
  return std::string(Message(schema, bytes)[name]);
}

class Reader {
 public:
  explicit Reader(Source& source) : source_(source), weights_(source) {}

  File read_model() {
    constexpr Bytes graph{7}, opset_import{8}, metadata_props{14}, functions{25};
    static const Schema schema = {graph, opset_import, metadata_props, functions};
    const Message model(schema, source_.bytes());
    File file = {.opset = std::max(opset_in(model.all(opset_import)), 1),
                 .metadata = entries_in(model.all(metadata_props))};
    file.graph = read_graph(model[graph], 0);
    for (const std::string_view function : model.all(functions)) read_function(function, file);
    file.paths = source_.paths();
    return file;
  }

 private:
  void read_function(std::string_view bytes, File& file) {
    constexpr Bytes name{1}, input{4}, output{5}, node{7}, opset_import{9}, domain{10},
        attribute_proto{11}, overload{13};
    static const Schema schema = {name,         input,  output,          node,
                                  opset_import, domain, attribute_proto, overload};
    const Message message(schema, bytes);
    FileFunction function = {.defaults = read_attributes(message.all(attribute_proto), 1),
                             .opset = opset_in(message.all(opset_import))};
    FileGraph& body = function.body;
    for (const auto each : message.all(input)) body.inputs.push_back({std::string(each)});
    for (const auto each : message.all(output)) body.outputs.push_back({std::string(each)});
    for (const auto each : message.all(node)) body.nodes.push_back(read_node(each, 1));
    put_in_order(body);
    const FileNode call = {.domain = domain_named(message[domain]),
                           .type = std::string(message[name])};
    file.functions[{call.kind(), std::string(message[overload])}] = std::move(function);
  }

  FileGraph read_graph(std::string_view bytes, int depth) {
    constexpr Bytes node{1}, initializer{5}, input{11}, output{12}, value_info{13},
        sparse_initializer{15};
    static const Schema schema = {node, initializer, input, output, value_info, sparse_initializer};
    if (depth > max_nesting) fail("graphs are nested more than {} deep", max_nesting);
    const Message message(schema, bytes);
    FileGraph graph;
    read_outputs(message.all(output), message.all(value_info), depth == 0, graph);
    // An initializer that Keirin cannot hold, such as a list of labels, matters only if it is read.
    std::map<std::string, Error> refusals;
    for (const auto each : message.all(initializer)) {
      try {
        graph.initializers.push_back(weights_.dense(each));
      } catch (const Error& error) {
        if (error.code() != ErrorCode::unsupported) throw;
        refusals.emplace(name_of_tensor(each), error);
      }
    }
    for (const auto each : message.all(input)) {
      const auto [name, type] = read_declaration(each);
      if (depth == 0 && refusals.contains(name)) continue;
      if (!read_port(type, graph.inputs.emplace_back(ModelPort{name}), depth == 0) && depth == 0)
        fail("the input \"{}\" has no type; set its elem_type", name);
    }
    for (const auto each : message.all(node)) graph.nodes.push_back(read_node(each, depth));
    for (const auto each : message.all(sparse_initializer)) {
      graph.initializers.push_back(weights_.sparse(each));
    }
    put_in_order(graph);
    for (const std::string& name : graph.outer_names) {
      if (refusals.contains(name)) refusals.at(name).raise();
    }
    return graph;
  }

  FileNode read_node(std::string_view bytes, int depth) {
    constexpr Bytes input{1}, output{2}, name{3}, op_type{4}, attribute{5}, domain{7}, overload{8};
    static const Schema schema = {input, output, name, op_type, attribute, domain, overload};
    if (++nodes_ > max_nodes) fail("the model has more than {} nodes", max_nodes);
    const Message message(schema, bytes);
    return {std::string(message[name]),
            domain_named(message[domain]),
            std::string(message[op_type]),
            std::string(message[overload]),
            strings_in(message.all(input)),
            strings_in(message.all(output)),
            read_attributes(message.all(attribute), depth)};
  }

  std::vector<Attribute> read_attributes(Messages messages, int depth) {
    constexpr Bytes name{1}, s{4}, t{5}, g{6}, strings{9}, ref_attr_name{21}, sparse_tensor{22};
    constexpr Field<float> f{2}, floats{7};
    constexpr Integer i{3}, ints{8}, type{20};
    constexpr std::int64_t float_type = 1, int_type = 2, string_type = 3;
    static const Schema schema = {
        name, f, i, s, t, g, floats, ints, strings, type, ref_attr_name, sparse_tensor};
    attributes_ += std::ssize(messages);
    if (attributes_ > max_references) fail("the model has more than {} attributes", max_references);
    std::vector<Attribute> attributes;
    for (const std::string_view bytes : messages) {
      const Message message(schema, bytes);
      Attribute attribute = {std::string(message[name]),
                             std::string(message[ref_attr_name]),
                             {message.all(ints).begin(), message.all(ints).end()},
                             {message.all(floats).begin(), message.all(floats).end()},
                             strings_in(message.all(strings))};
      // Some writers leave out a value of zero.
      if (message.has(i) || message[type] == int_type) attribute.integers = {message[i]};
      if (message.has(f) || message[type] == float_type) attribute.numbers = {message[f]};
      if (message.has(s) || message[type] == string_type)
        attribute.words = {std::string(message[s])};
      if (message.has(t)) attribute.weight = weights_.dense(message[t]);
      if (message.has(sparse_tensor)) attribute.weight = weights_.sparse(message[sparse_tensor]);
      if (message.has(g))
        attribute.graph = std::make_shared<FileGraph>(read_graph(message[g], depth + 1));
      attributes.push_back(std::move(attribute));
    }
    return attributes;
  }

  Source& source_;
  WeightReader weights_;
  std::int64_t nodes_ = 0;
  std::int64_t attributes_ = 0;
};

File read(Source source, std::string_view description) {
  try {
    return Reader(source).read_model();
  } catch (const MalformedMessage& error) {
    fail("{} is not an ONNX model: {}", description, error.what());
  }
}

}  // namespace

std::string domain_named(std::string_view name) {
  return std::string(name == "ai.onnx" ? "" : name);
}

std::string FileNode::label() const {
  return fmt::format("node \"{}\" ({})", name.empty() && !outputs.empty() ? outputs[0] : name,
                     type);
}

File read_file(const std::filesystem::path& path) { return read(Source(path), path.string()); }
File read_bytes(std::string_view bytes) { return read(Source(bytes), "the data"); }

}  // namespace keirin::detail::onnx

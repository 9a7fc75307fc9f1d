// The C interface. Each of its structs is the base of one that owns what it points to.
#include <fmt/format.h>
#include <keirin/keirin.h>

#include <keirin/onnx.hpp>

struct keirin_state : keirin::State {};

namespace {

using namespace keirin;

static_assert(KEIRIN_MAX_RANK == max_rank && KEIRIN_U64 == static_cast<int>(u64) &&
              KEIRIN_EXHAUSTIVE == static_cast<int>(Effort::exhaustive));

struct OwningError : keirin_error {
  std::string text;
};

/// For when there is not even the memory for an error.
constexpr keirin_error no_memory = {KEIRIN_OUT_OF_MEMORY, "out of memory"};

const keirin_error* new_error(int code, const char* message) noexcept {
  try {
    auto* const error = new OwningError{{code, nullptr}, message};
    error->message = error->text.c_str();
    return error;
  } catch (const std::bad_alloc&) {
    return &no_memory;
  }
}

int code_of(const Error& error) {
  switch (error.code()) {
    case ErrorCode::invalid_argument:
      return KEIRIN_INVALID_ARGUMENT;
    case ErrorCode::unsupported:
      return KEIRIN_UNSUPPORTED;
    case ErrorCode::out_of_memory:
      return KEIRIN_OUT_OF_MEMORY;
    default:
      return KEIRIN_FAILURE;
  }
}

template <class... Values>
void require(bool condition, fmt::format_string<Values...> message, Values&&... values) {
  if (condition) return;
  throw Error(ErrorCode::invalid_argument, fmt::format(message, std::forward<Values>(values)...));
}

/// Sets `*result` to what `make` gives, and returns whatever it throws as a value.
template <class Made, class Make>
const keirin_error* guarded(Made** result, const Make& make) noexcept {
  try {
    require(result != nullptr, "the place for the result is NULL");
    *result = nullptr;
    *result = make();
    return nullptr;
  } catch (const Error& error) {
    return new_error(code_of(error), error.what());
  } catch (const std::bad_alloc&) {
    return &no_memory;
  } catch (const std::exception& error) {
    return new_error(KEIRIN_FAILURE, error.what());
  } catch (...) {
    return new_error(KEIRIN_FAILURE, "an engine threw what is no std::exception");
  }
}

ModelOptions options_from(const keirin_options* given) {
  const auto [threads, effort, deterministic] = given ? *given : keirin_options{};
  require(effort >= KEIRIN_HEURISTIC && effort <= KEIRIN_EXHAUSTIVE, "{} is not an effort", effort);
  ModelOptions options = {.plan = {.numerics = {.deterministic = deterministic != 0},
                                   .effort = static_cast<Effort>(effort)}};
  if (threads != 0) options.runtime = Runtime({.threads = threads});
  return options;
}

std::vector<keirin_port> ports_for(const std::vector<ModelPort>& ports) {
  std::vector<keirin_port> list;
  for (const ModelPort& port : ports) {
    keirin_port& each = list.emplace_back();
    each.name = port.name.c_str();
    each.type = static_cast<int>(port.type);
    each.rank = port.dims ? std::ssize(*port.dims) : -1;
    each.has_default = port.has_default;
    require(each.rank <= max_rank, "\"{}\" has more than {} axes", port.name, max_rank);
    for (int axis = 0; axis < each.rank; ++axis) {
      const Dimension& dimension = (*port.dims)[axis];
      const auto* const name = std::get_if<std::string>(&dimension);
      each.dims[axis] = name ? -1 : std::get<std::int64_t>(dimension);
      each.dim_names[axis] = name ? name->c_str() : nullptr;
    }
  }
  return list;
}

Array array_from(const keirin_array& given) {
  const std::string_view name = given.name;
  require(given.type >= KEIRIN_F32 && given.type <= KEIRIN_U64,
          "input \"{}\" has the type {}, which is none of Keirin's", name, given.type);
  require(given.rank >= 0 && given.rank <= max_rank, "input \"{}\" needs 0 to {} axes, got {}",
          name, max_rank, given.rank);
  const Dims dims(std::span(given.dims, given.rank));
  for (const std::int64_t size : dims) {
    require(size >= 0, "input \"{}\" has the negative dimension {}", name, size);
  }
  require(given.data != nullptr || dims.contains(0), "the data of input \"{}\" is NULL", name);
  return Array::borrow(static_cast<Type>(given.type), dims, given.data);
}

Arrays arrays_from(const keirin_array* inputs, std::size_t count) {
  require(inputs != nullptr || count == 0, "the inputs are NULL, but their count is {}", count);
  Arrays arrays;
  for (const keirin_array& each : std::span(inputs, count)) {
    require(each.name != nullptr, "the name of input {} is NULL", arrays.size());
    require(arrays.emplace(each.name, array_from(each)).second, "input \"{}\" is given twice",
            each.name);
  }
  return arrays;
}

StateOptions options_from(const keirin_state_options* given) {
  const auto [pairs, count, type] = given ? *given : keirin_state_options{};
  require(pairs != nullptr || count == 0, "the pairs are NULL, but their count is {}", count);
  require(type >= KEIRIN_F32 && type <= KEIRIN_U64, "{} is none of Keirin's types", type);
  StateOptions options = {.type = static_cast<Type>(type)};
  for (const auto& [input, output] : std::span(pairs, count)) {
    require(input != nullptr && output != nullptr, "a name of pair {} is NULL",
            options.pairs.size());
    require(options.pairs.emplace(input, output).second, "input \"{}\" is in two pairs", input);
  }
  return options;
}

CallOptions options_from(const keirin_call* given) {
  const auto [names, count, state, last_position] = given ? *given : keirin_call{};
  require(names != nullptr || count == 0, "the names are NULL, but their count is {}", count);
  CallOptions options = {.state = state, .last_position = last_position != 0};
  for (const char* const name : std::span(names, count)) {
    require(name != nullptr, "the name of output {} is NULL", options.outputs.size());
    options.outputs.emplace_back(name);
  }
  return options;
}

struct OwningOutputs : keirin_outputs {
  Arrays owned;
  std::vector<keirin_array> list = {};

  void add(const std::string& wanted) {
    const auto& [name, array] = *owned.find(wanted);
    const TensorSpec& spec = array.spec;
    list.push_back({name.c_str(), static_cast<int>(spec.type), spec.rank(), {}, array.data()});
    std::ranges::copy(spec.dims, list.back().dims);
    arrays = list.data();
    count = list.size();
  }
};

}  // namespace

struct keirin_model {
  explicit keirin_model(Model loaded)
      : model(std::move(loaded)),
        inputs(ports_for(model.signature().inputs)),
        outputs(ports_for(model.signature().outputs)) {
    for (const auto& [key, value] : model.signature().metadata) {
      metadata.push_back({key.c_str(), value.c_str()});
    }
    signature = {inputs.data(),  inputs.size(),   outputs.data(),
                 outputs.size(), metadata.data(), metadata.size()};
  }

  Model model;
  std::vector<keirin_port> inputs;
  std::vector<keirin_port> outputs;
  std::vector<keirin_entry> metadata;
  keirin_signature signature = {};
};

void keirin_free_error(const keirin_error* error) {
  if (error != &no_memory) delete static_cast<const OwningError*>(error);
}

const keirin_error* keirin_load_onnx(const char* path, const keirin_options* options,
                                     keirin_model** model) {
  return guarded(model, [&] {
    require(path != nullptr, "the path is NULL");
    return new keirin_model(onnx::load(path, options_from(options)));
  });
}

const keirin_error* keirin_parse_onnx(const void* bytes, size_t size, const keirin_options* options,
                                      keirin_model** model) {
  return guarded(model, [&] {
    require(bytes != nullptr || size == 0, "the bytes are NULL, but their size is {}", size);
    const std::span data(static_cast<const std::byte*>(bytes), size);
    return new keirin_model(onnx::parse(data, options_from(options)));
  });
}

const keirin_signature* keirin_signature_of(const keirin_model* model) {
  return model ? &model->signature : nullptr;
}

void keirin_free_model(keirin_model* model) { delete model; }

const keirin_error* keirin_new_state(const keirin_model* model, const keirin_state_options* options,
                                     keirin_state** state) {
  return guarded(state, [&] {
    require(model != nullptr, "the model is NULL");
    return new keirin_state{model->model.new_state(options_from(options))};
  });
}

const keirin_error* keirin_copy_state(const keirin_state* state, keirin_state** copy) {
  return guarded(copy, [&] {
    require(state != nullptr, "the state is NULL");
    return new keirin_state(*state);
  });
}

int64_t keirin_state_length(const keirin_state* state) { return state ? state->length() : 0; }

const keirin_error* keirin_truncate_state(keirin_state* state, int64_t length) {
  keirin_state* unused = nullptr;
  return guarded(&unused, [&] {
    require(state != nullptr, "the state is NULL");
    state->truncate(length);
    return state;
  });
}

void keirin_free_state(keirin_state* state) { delete state; }

const keirin_error* keirin_run(const keirin_model* model, const keirin_array* inputs,
                               size_t input_count, const keirin_call* call,
                               const keirin_outputs** outputs) {
  return guarded(outputs, [&] {
    require(model != nullptr, "the model is NULL");
    const CallOptions choice = options_from(call);
    auto result = std::make_unique<OwningOutputs>(
        OwningOutputs{{}, model->model.run(arrays_from(inputs, input_count), choice)});
    for (const std::string& name : choice.outputs) result->add(name);
    if (choice.outputs.empty()) {
      for (const ModelPort& port : model->model.signature().outputs) {
        if (result->owned.contains(port.name)) result->add(port.name);
      }
    }
    return result.release();
  });
}

void keirin_free_outputs(const keirin_outputs* outputs) {
  delete static_cast<const OwningOutputs*>(outputs);
}

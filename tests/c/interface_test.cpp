// The C interface, on examples/scale.onnx: y = Relu(x * factors), and the sums of y's rows.
#include <gmock/gmock.h>
#include <keirin/keirin.h>

#include <fstream>
#include <iterator>

namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

/// Its code and message, or 0 for none.
std::pair<int, std::string> outcome_of(const keirin_error* error) {
  if (error == nullptr) return {};
  std::pair<int, std::string> outcome(error->code, error->message);
  keirin_free_error(error);
  return outcome;
}

auto succeeds() { return Pair(0, ""); }
auto is_invalid(const std::string& text) { return Pair(KEIRIN_INVALID_ARGUMENT, HasSubstr(text)); }

std::vector<float> floats_in(const keirin_array& array) {
  std::int64_t count = 1;
  for (int axis = 0; axis < array.rank; ++axis) count *= array.dims[axis];
  const auto* const first = static_cast<const float*>(array.data);
  return {first, first + count};
}

std::string file_bytes() {
  std::ifstream file(SCALE_ONNX, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

class CInterface : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_THAT(outcome_of(keirin_load_onnx(SCALE_ONNX, nullptr, &model)), succeeds());
  }
  ~CInterface() override {
    keirin_free_outputs(outputs);
    keirin_free_model(model);
  }

  std::pair<int, std::string> run(const std::vector<keirin_array>& inputs,
                                  const std::vector<const char*>& names = {}) {
    keirin_free_outputs(outputs);
    const keirin_call call = {names.data(), names.size(), nullptr, 0};
    return outcome_of(keirin_run(model, inputs.data(), inputs.size(), &call, &outputs));
  }

 public:
  const float rows[6] = {1, 1, 1, 4, -5, 6};
  const keirin_array x = {"x", KEIRIN_F32, 2, {2, 3}, rows};
  keirin_model* model = nullptr;
  const keirin_outputs* outputs = nullptr;
};

TEST_F(CInterface, GivesTheSignatureAndMetadata) {
  const keirin_signature& signature = *keirin_signature_of(model);
  ASSERT_EQ(signature.input_count, 2);
  const keirin_port& port = signature.inputs[0];
  EXPECT_STREQ(port.name, "x");
  EXPECT_EQ(port.type, KEIRIN_F32);
  EXPECT_THAT(std::vector(port.dims, port.dims + port.rank), ElementsAre(-1, 3));
  EXPECT_STREQ(port.dim_names[0], "batch");
  EXPECT_EQ(port.dim_names[1], nullptr);
  EXPECT_FALSE(port.has_default);
  EXPECT_TRUE(signature.inputs[1].has_default);
  ASSERT_EQ(signature.output_count, 2);
  EXPECT_STREQ(signature.outputs[1].name, "sums");
  std::map<std::string, std::string> metadata;
  for (const keirin_entry& entry : std::span(signature.metadata, signature.metadata_count)) {
    metadata[entry.key] = entry.value;
  }
  EXPECT_EQ(metadata["purpose"], "an example");
}

TEST_F(CInterface, OutputsComeInTheSignaturesOrderAndOutliveTheModel) {
  ASSERT_THAT(run({x}), succeeds());
  keirin_free_model(std::exchange(model, nullptr));
  ASSERT_EQ(outputs->count, 2);
  EXPECT_STREQ(outputs->arrays[0].name, "y");
  EXPECT_THAT(floats_in(outputs->arrays[0]), ElementsAre(1, 2, 3, 4, 0, 18));
  EXPECT_THAT(floats_in(outputs->arrays[1]), ElementsAre(6, 22));
}

TEST_F(CInterface, ChosenOutputsComeInTheCallersOrder) {
  const keirin_array factors = {"factors", KEIRIN_F32, 1, {3}, rows + 3};
  ASSERT_THAT(run({factors, x}, {"sums", "y"}), succeeds());
  EXPECT_THAT(floats_in(outputs->arrays[0]), ElementsAre(10, 77));
  ASSERT_THAT(run({x}, {"sums"}), succeeds());
  EXPECT_EQ(outputs->count, 1);
}

TEST_F(CInterface, AnEmptyInputNeedsNoData) {
  ASSERT_THAT(run({{"x", KEIRIN_F32, 2, {0, 3}, nullptr}}), succeeds());
  EXPECT_EQ(outputs->arrays[0].dims[0], 0);
}

TEST_F(CInterface, ABadInputIsNamedAndLeavesTheModelUsable) {
  const auto* const unaligned = reinterpret_cast<const char*>(rows) + 1;
  const std::pair<keirin_array, std::string> cases[] = {
      {{nullptr, KEIRIN_F32, 2, {2, 3}, rows}, "the name of input 0 is NULL"},
      {{"z", KEIRIN_F32, 2, {2, 3}, rows}, "\"z\""},
      {{"x", 99, 2, {2, 3}, rows}, "\"x\" has the type 99"},
      {{"x", -1, 2, {2, 3}, rows}, "\"x\" has the type -1"},
      {{"x", KEIRIN_S32, 2, {2, 3}, rows}, "s32"},
      {{"x", KEIRIN_F32, 9, {2, 3}, rows}, "0 to 8 axes, got 9"},
      {{"x", KEIRIN_F32, -1, {2, 3}, rows}, "0 to 8 axes, got -1"},
      {{"x", KEIRIN_F32, 2, {-2, 3}, rows}, "negative dimension -2"},
      {{"x", KEIRIN_F32, 2, {3, 2}, rows}, "[3, 2]"},
      {{"x", KEIRIN_F32, 2, {INT64_MAX, 3}, rows}, ""},
      {{"x", KEIRIN_F32, 2, {1, 3}, unaligned}, "align"},
      {{"x", KEIRIN_F32, 2, {2, 3}, nullptr}, "the data of input \"x\" is NULL"}};
  for (const auto& [input, message] : cases) {
    EXPECT_THAT(run({input}), is_invalid(message));
    EXPECT_EQ(outputs, nullptr);
    EXPECT_THAT(run({x}), succeeds());
  }
  EXPECT_THAT(run({}), is_invalid("\"x\""));
  EXPECT_THAT(run({x, x}), is_invalid("given twice"));
  EXPECT_THAT(run({x}, {"z"}), is_invalid("\"z\""));
  EXPECT_THAT(run({x}, {"y", nullptr}), is_invalid("the name of output 1 is NULL"));
}

TEST_F(CInterface, NullIsRefusedOrIgnored) {
  const auto is_null = is_invalid("NULL");
  EXPECT_THAT(outcome_of(keirin_run(nullptr, &x, 1, nullptr, &outputs)), is_null);
  EXPECT_THAT(outcome_of(keirin_run(model, nullptr, 1, nullptr, &outputs)), is_null);
  const keirin_call nameless = {nullptr, 1, nullptr, 0};
  EXPECT_THAT(outcome_of(keirin_run(model, &x, 1, &nameless, &outputs)), is_null);
  EXPECT_THAT(outcome_of(keirin_run(model, &x, 1, nullptr, nullptr)), is_null);
  keirin_model* other = model;
  EXPECT_THAT(outcome_of(keirin_load_onnx(nullptr, nullptr, &other)), is_null);
  EXPECT_EQ(other, nullptr);
  EXPECT_THAT(outcome_of(keirin_load_onnx(SCALE_ONNX, nullptr, nullptr)), is_null);
  EXPECT_THAT(outcome_of(keirin_parse_onnx(nullptr, 5, nullptr, &other)), is_null);
  EXPECT_EQ(keirin_signature_of(nullptr), nullptr);
  keirin_free_error(nullptr);
  keirin_free_model(nullptr);
  keirin_free_outputs(nullptr);
}

TEST_F(CInterface, ParsesBytesThatItDoesNotKeep) {
  keirin_free_model(model);
  std::string bytes = file_bytes();
  const keirin_options options = {1, KEIRIN_MEASURE, 0};
  ASSERT_THAT(outcome_of(keirin_parse_onnx(bytes.data(), bytes.size(), &options, &model)),
              succeeds());
  std::ranges::fill(bytes, 0);
  ASSERT_THAT(run({x}), succeeds());
  EXPECT_THAT(floats_in(outputs->arrays[1]), ElementsAre(6, 22));
}

TEST_F(CInterface, AStateIsCarriedCopiedAndCutBack) {
  keirin_free_model(model);
  const keirin_options options = {0, 0, /*deterministic=*/1};
  ASSERT_THAT(outcome_of(keirin_load_onnx(HISTORY_ONNX, &options, &model)), succeeds());
  const auto feed = [&](keirin_state* state, std::int64_t count, int last_position = 0) {
    const keirin_array input = {"x", KEIRIN_F32, 3, {1, count, 1}, rows + 3};
    const keirin_call call = {nullptr, 0, state, last_position};
    keirin_free_outputs(outputs);
    EXPECT_THAT(outcome_of(keirin_run(model, &input, 1, &call, &outputs)), succeeds());
    return outputs != nullptr && outputs->count == 1 ? floats_in(*outputs->arrays)
                                                     : std::vector<float>();
  };
  keirin_state* state = nullptr;
  keirin_state* copy = nullptr;
  const keirin_entry wrong = {"past", "future"};
  const keirin_state_options pairs = {&wrong, 1, KEIRIN_F16};
  EXPECT_THAT(outcome_of(keirin_new_state(model, &pairs, &state)), is_invalid("future"));
  ASSERT_THAT(outcome_of(keirin_new_state(model, nullptr, &state)), succeeds());
  EXPECT_THAT(feed(state, 3), ElementsAre(-4, 5, -6));
  ASSERT_THAT(outcome_of(keirin_copy_state(state, &copy)), succeeds());
  EXPECT_THAT(outcome_of(keirin_truncate_state(state, 4)), is_invalid("3 positions"));
  EXPECT_THAT(outcome_of(keirin_truncate_state(state, 1)), succeeds());
  EXPECT_THAT(feed(state, 1), ElementsAre(-4, -4));
  EXPECT_THAT(feed(copy, 2, /*last_position=*/1), ElementsAre(5));
  EXPECT_EQ(keirin_state_length(copy), 5);
  keirin_free_state(state);
  keirin_free_state(copy);
}

TEST_F(CInterface, ABadModelOrOptionIsAnError) {
  keirin_model* other = nullptr;
  const auto parse = [&](const std::string& bytes, const keirin_options& options) {
    return outcome_of(keirin_parse_onnx(bytes.data(), bytes.size(), &options, &other));
  };
  EXPECT_THAT(outcome_of(keirin_load_onnx("missing.onnx", nullptr, &other)),
              is_invalid("missing.onnx"));
  EXPECT_THAT(parse("<html>", {}), is_invalid("not an ONNX model"));
  EXPECT_THAT(parse(file_bytes(), {0, 3, 0}), is_invalid("3 is not an effort"));
  EXPECT_THAT(parse(file_bytes(), {-1, 0, 0}), is_invalid("threads"));
  std::string unknown = file_bytes();
  unknown.replace(unknown.find("Relu"), 4, "Ulre");
  EXPECT_THAT(parse(unknown, {}), Pair(KEIRIN_UNSUPPORTED, HasSubstr("Ulre")));
}

}  // namespace

// A Model: a network at any size, with named inputs and outputs. It makes plans as it meets sizes.
#pragma once

#include <keirin/stage.hpp>
#include <keirin/state.hpp>
#include <map>

namespace KEIRIN_API keirin {

/// A fixed size, or the name of one that each call chooses. The name only describes it.
using Dimension = std::variant<std::int64_t, std::string>;

/// An input or an output, as the model declares it.
struct ModelPort {
  std::string name;
  Type type = f32;
  std::optional<std::vector<Dimension>> dims = {};  ///< None if even the rank is open.
  bool has_default = false;                         ///< A call may leave this input out.

  Dims open_axes() const;  ///< Those whose dimension is a name.
};

/// Says that a decoder writes its caches at positions that it finds when it runs. They may then be
/// longer than their contents, so that a `State` keeps their shapes from one call to the next.
struct Slack {
  /// Each input [batch, heads, positions, size], with the output that updates it.
  std::map<std::string, std::string> caches;
  /// The input [batch, positions] that is as long as the old and the new contents together.
  std::string mask;
  bool mask_takes_zeros = false;  ///< It may be padded with zeros, to the caches' length.
};

struct Signature {
  std::vector<ModelPort> inputs;
  std::vector<ModelPort> outputs;
  std::map<std::string, std::string> metadata = {};
  std::vector<std::string> files = {};  ///< Those that it was read from.
  std::optional<Slack> slack = {};
};

using Arrays = std::map<std::string, Array, std::less<>>;

struct CallOptions {
  /// Only these are computed. If there are none, all are.
  std::vector<std::string> outputs = {};
  /// It supplies some inputs and takes their outputs, which the call then neither takes nor gives.
  State* state = nullptr;
  /// Each output of rank 3, such as logits [batch, positions, words], keeps only its last position.
  /// A matmul that gives it computes no others.
  bool last_position = false;
};

/// Cheap to copy, and safe to run from many threads and in a forked child. <keirin/onnx.hpp> loads
/// one from a file. To write one, give a function that builds its graph:
///
///   Model model({{{"x", f32, {{"rows", 64}}}}, {{"y", f32}}}, [](Trace& trace) {
///     const Tensor x = trace.inputs()[0];
///     return std::vector{softmax(reshape(x, {x.shape()[0] * 8, 8}))};
///   });
///   Arrays outputs = model.run({{"x", Array::borrow(f32, {5, 64}, data)}});
class Model {
 public:
  /// The tracer gets the inputs, and gives the outputs, in the signature's order.
  Model(const Signature& signature, Tracer tracer, const ModelOptions& options = {});

  /// The work of a call, for a front end whose models have several stages. The arrays that it gives
  /// are new and row-major. It hands the runner on to each stage.
  using Body = std::function<std::vector<Array>(std::span<const Array> inputs, const Runner&)>;
  /// Makes the stage or body for one choice of inputs and outputs, given as ascending positions in
  /// the signature. A `State` is updated in place only if the result is a Stage.
  using Compiler = std::function<std::variant<Stage, Body>(std::span<const int> inputs,
                                                           std::span<const int> outputs)>;
  Model(Signature signature, Compiler compiler);

  /// The outputs are new and row-major. After an error, the model is as usable as it was.
  Arrays run(const Arrays& inputs, const CallOptions& options = {}) const;
  Result<Arrays> try_run(const Arrays& inputs, const CallOptions& options = {}) const noexcept;

  /// Makes the call, and gives the plans that it ran, in order. There is one, unless a size or a
  /// branch depends on what the model computes.
  std::vector<Plan> plans(const Arrays& inputs, const CallOptions& options = {}) const;
  /// Makes the call, and times each step of those plans.
  Profile profile(const Arrays& inputs, const CallOptions& options = {}) const;

  /// An empty one, such as each conversation with a decoder needs.
  State new_state(const StateOptions& options = {}) const;

  const Signature& signature() const;

 private:
  struct Data;
  std::shared_ptr<Data> data_;
};

}  // namespace keirin

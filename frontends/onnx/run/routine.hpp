// A block as stages and the nodes between them, and the interpreter that runs those on arrays.
#pragma once

#include <atomic>

#include "frontends/onnx/program.hpp"

namespace keirin::detail::onnx {

/// An array, a sequence of them, or neither.
struct Held {
  std::optional<Array> array = {};
  std::shared_ptr<std::vector<Array>> list = {};
};

struct Step;

/// A call keeps its values in numbered slots. The lists below hold slots, or `omitted`.
struct Routine {
  std::vector<int> inputs = {};
  std::vector<Step> steps;
  std::vector<int> outputs = {};
  std::vector<int> dying = {};  ///< Those to be emptied at the end.
};

/// A stage, or a node that is executed.
struct Step {
  std::optional<Stage> stage = {};
  bool is_random = false;
  const Node* node = nullptr;
  std::vector<Routine> routines = {};  ///< For the node's blocks.
  std::vector<int> inputs = {};
  std::vector<int> outputs = {};
  std::vector<int> dying = {};  ///< Those that no later step reads.
};

/// Numbers the runs of a model's stages, so that each draws other random numbers.
struct Streams {
  std::int64_t key;
  std::atomic<std::int64_t> next = 0;
};

struct Executable {
  std::shared_ptr<const Program> program;
  std::shared_ptr<Streams> streams;
  Routine main = {};
  int slots = 0;

  std::vector<Array> operator()(std::span<const Array> inputs, const Runner& runner) const;
};

/// A single stage, or else an Executable.
using Work = std::variant<Stage, Model::Body>;

Model::Compiler compiler_of(const std::shared_ptr<const Program>& program,
                            const ModelOptions& options);
/// For all of the program's inputs and outputs.
Work compile_whole(const std::shared_ptr<const Program>& program, const ModelOptions& options);

struct Frame;

/// What an operator sees of a node that is executed.
class Execution {
 public:
  Execution(const Step& step, Frame& frame) : node(*step.node), step_(step), frame_(frame) {}

  const Node& node;
  std::vector<Held> operands;  ///< At least as many as the operator declares.
  std::vector<Held> results;

  std::vector<Held> run_block(int block, std::vector<Held> inputs) const;

 private:
  const Step& step_;
  Frame& frame_;
};

}  // namespace keirin::detail::onnx

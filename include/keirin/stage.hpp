// A Stage: one graph at any size. A Model is one stage, or several where a size depends on data.
#pragma once

#include <keirin/runtime.hpp>

namespace KEIRIN_API keirin {

namespace detail {
struct StageData;
struct TraceData;
}  // namespace detail

/// A tensor's elements in host memory. Copies share them.
struct Array {
  TensorSpec spec = {};
  std::shared_ptr<void> memory = {};  ///< Points at the first element.

  /// These two are row-major. A borrowed array is only read.
  static Array allocate(Type type, const Dims& dims);
  static Array borrow(Type type, const Dims& dims, const void* data,
                      const std::shared_ptr<const void>& keep_alive = {});

  template <class T = void>
  T* data() const {
    return static_cast<T*>(memory.get());
  }
};

/// A stage's graph while it is built. Its tensors' shapes are symbolic: see `Size`.
class Trace {
 public:
  /// No tensor with more elements is read, or has its inputs read, by the members below.
  static constexpr std::int64_t max_known_elements = 1024;

  explicit Trace(detail::TraceData& data) : data_(&data) {}

  Graph& graph() const;  ///< For constants. The stage declares the inputs and outputs.
  std::span<const Tensor> inputs() const;

  /// An s64 vector that holds these sizes.
  Tensor tensor_of(std::span<const Size> sizes) const;
  /// The elements of a tensor of integers, in row-major order, just as the kernels would give them.
  /// It may be computed in any way from constants, from `tensor_of` and from small inputs. Those
  /// inputs' values then count among the sizes, so each new value gets a plan.
  std::vector<Size> sizes_in(const Tensor& tensor) const;
  /// The same for any type, but each new value gets another graph.
  std::vector<double> numbers_in(const Tensor& tensor) const;
  /// The value of a tensor of one element, if that is the same in every call. It reads no input.
  std::optional<double> constant_in(const Tensor& tensor) const;

 private:
  friend struct detail::TraceData;
  detail::TraceData* data_;
};

/// Builds a graph from its inputs, and gives its outputs. It is called for the first inputs, and
/// again for any that fail a guard, on the thread that brings them. It must depend on nothing that
/// changes between those calls, and should use the same `Constant` for a weight each time.
using Tracer = std::function<std::vector<Tensor>(Trace&)>;

/// Is called in place of `Plan::run`, to watch or time the plans of a call. Empty is `Plan::run`.
using Runner = std::function<void(const Plan&, std::span<const Binding>)>;

struct ModelOptions {
  /// Its device must be the CPU. By default all models of a process share one runtime.
  std::optional<Runtime> runtime = {};
  PlanOptions plan = {};
};

struct StageInput {
  std::string name = {};
  /// These are symbolic from the start. Any other is fixed until two calls have differed in it.
  Dims open_axes = {};
};

struct StageOutput {
  std::string name = {};
  Layout layout = any_layout;  ///< Open, or dense.
  /// The position of an input of the same shape, into whose memory and layout it is written.
  std::optional<int> overwrites = {};
};

/// Rewriting, fusion, layouts, folding and packing are done once for each graph that the tracer
/// builds. New sizes then cost only the choice of a kernel for each distinct problem, and their
/// plans are kept in the runtime's cache. It is cheap to copy and safe to run from many threads.
class Stage {
 public:
  /// Calls may bring more inputs than are listed, and the tracer may give more outputs. Those have
  /// the defaults.
  Stage(std::vector<StageInput> inputs, std::vector<StageOutput> outputs, Tracer tracer,
        const ModelOptions& options = {});

  /// The inputs may have any types, ranks and strides. The outputs are new, unless they overwrite.
  std::vector<Array> run(std::span<const Array> inputs, const Runner& runner = {}) const;

 private:
  friend struct detail::StageData;
  std::shared_ptr<detail::StageData> data_;
};

}  // namespace keirin

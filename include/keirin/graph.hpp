// A Graph: tensors and the operations between them. Building one touches no device.
#pragma once

#include <functional>
#include <keirin/problem.hpp>
#include <keirin/size.hpp>
#include <memory>

namespace KEIRIN_API keirin {

namespace detail {
struct ConstantData;
struct GraphData;
}  // namespace detail

/// What a buffer is bound by. A Tensor converts to its UID.
using Uid = std::int64_t;

/// Immutable bytes in host memory. Copies of a handle share the bytes and the id, so graphs that
/// use one Constant share its packed forms too.
class Constant {
 public:
  static Constant copy(const void* data, std::size_t bytes);
  /// `write` is called at once to fill the new memory, which spares a copy.
  static Constant make(std::size_t bytes, const std::function<void(void*)>& write);
  /// The bytes must not change while `keep_alive` is held.
  static Constant borrow(const void* data, std::size_t bytes,
                         const std::shared_ptr<const void>& keep_alive);

  std::uint64_t id() const;  ///< Never reused in a process.
  /// After this, a Model no longer frees the bytes once it has packed them.
  const void* data() const;
  std::size_t bytes() const;

 private:
  friend struct detail::ConstantData;
  explicit Constant(std::shared_ptr<detail::ConstantData> data) : data_(std::move(data)) {}

  std::shared_ptr<detail::ConstantData> data_;
};

/// A handle to a tensor of a graph. It keeps the graph alive.
class Tensor {
 public:
  Tensor(std::shared_ptr<detail::GraphData> graph, int index)
      : graph_(std::move(graph)), index_(index) {}

  Uid uid() const;
  operator Uid() const { return uid(); }
  std::string name() const;
  Type type() const;
  Shape shape() const;
  /// In a Model's graph this fixes the shape, so that other sizes need another graph.
  Dims dims() const { return fix(shape()); }
  int rank() const;

 private:
  friend struct detail::GraphData;
  std::shared_ptr<detail::GraphData> graph_;
  int index_;
};

struct InputOptions {
  /// Not negative, and not a duplicate. By default the graph picks a negative one.
  std::optional<Uid> uid = {};
  int alignment = 0;  ///< Promised, in bytes, and checked by `run`. 0 is the device's.
};

struct OutputOptions {
  std::optional<Uid> uid = {};
  int alignment = 0;
  /// An input that the caller may bind to the same buffer. The two have the same dimensions and
  /// element size, and an open layout takes the input's.
  std::optional<Tensor> alias = {};
};

/// Operations are added by the functions of <keirin/functions.hpp>, which infer the result's
/// shape and throw on a mistake at once, leaving the graph as it was.
class Graph {
 public:
  Graph();
  /// The graph that holds just this problem. An operand's UID is its position in the problem.
  /// `constants` has one entry for each constant operand, in order.
  explicit Graph(const Problem& problem, std::span<const Constant> constants = {});
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  Graph(Graph&&) noexcept = default;
  Graph& operator=(Graph&&) noexcept = default;
  ~Graph() = default;

  Tensor input(std::string name, Type type, const Shape& dims, const Layout& layout = row_major,
               const InputOptions& options = {});

  /// Copies `data`.
  Tensor constant(std::string name, Type type, const Dims& dims, const void* data,
                  const Layout& layout = row_major);
  Tensor constant(std::string name, Type type, const Dims& dims, Constant data,
                  const Layout& layout = row_major);

  /// Makes `value` an output, and returns the tensor to bind its buffer to. Without a layout it
  /// is channels-last if it is an image computed from channels-last inputs, else row-major.
  Tensor output(std::string name, const Tensor& value, const std::optional<Layout>& layout = {},
                const OutputOptions& options = {});

  /// An output of which to take gradients, with the gradient that flows into it. Without that, it
  /// is all ones, as for a loss.
  struct Seed {
    Tensor of;
    std::optional<Tensor> gradient = {};
  };

  /// Adds the operations that compute the gradient of the seeds with respect to each of
  /// `tensors`, and returns those gradients, ready for `output` or for further operations.
  std::vector<Tensor> gradients(const std::vector<Seed>& seeds, const std::vector<Tensor>& tensors);

 private:
  friend struct detail::GraphData;
  std::shared_ptr<detail::GraphData> data_;
};

}  // namespace keirin

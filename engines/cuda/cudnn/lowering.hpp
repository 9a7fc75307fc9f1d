// A problem in cuDNN's terms: an operation graph, and the memory behind each of its tensors.
#pragma once

#include <keirin/problem.hpp>

#include "engines/cuda/cudnn/descriptor.hpp"

namespace keirin::cuda_plugin::cudnn {

/// Where the data of a tensor is when the kernel runs.
struct Home {
  enum class Kind : std::uint8_t {
    none,  ///< A virtual tensor, which cuDNN need not store.
    operand,
    packed,
    workspace,
    by_value,
  };
  Kind kind = Kind::none;
  std::size_t position = 0;  ///< An operand's slot, an offset in bytes, or a value's bits.
};

/// An operand that cuDNN cannot take as it is. A pass of our own makes a stand-in of it before the
/// graph runs, or makes it of the stand-in afterwards.
struct Staging {
  int slot;
  TensorSpec stand_in;  ///< With the operand's dimensions.
  std::vector<Formula> chain;
  Home home;
};

/// Members that meet something which cuDNN cannot express throw, through `refuse`.
class Lowering {
 public:
  /// A tensor of the graph, by its position in `tensors`. Its UID is one more, so no two clash.
  enum class Id : std::uint8_t {};
  /// An epilogue step adds at most six, so no graph has this many.
  static constexpr int most_tensors = 128;
  struct Tensor {
    TensorSpec spec;
    Home home;
  };
  using Ports = std::vector<std::pair<Attribute::Name, Id>>;

  Lowering(const Problem& problem, bool adds_atomically)
      : problem(problem), adds_atomically(adds_atomically) {}

  /// An operand, seen as `view`. Asking again gives the same tensor.
  Id operand(int slot, const TensorSpec& view);
  /// A stand-in for an operand, seen as `view`. That of weights is packed, and so made only once
  /// if they are constant.
  Id staged(Role role, const TensorSpec& stand_in, const TensorSpec& view,
            std::vector<Formula> chain = {});
  /// A tensor that cuDNN insists on storing, and nobody wants.
  Id unwanted(const TensorSpec& spec);
  Id scalar(double value, int rank, Type type = f32);
  Id intermediate(const TensorSpec& spec);

  void add(Descriptor::Kind kind, std::vector<Attribute> attributes, Ports ports);
  /// Gives an intermediate in f32, with the dimensions that the arguments broadcast to.
  Id pointwise(cudnnPointwiseMode_t mode, const std::vector<Id>& arguments,
               std::vector<Attribute> parameters = {}, Type type = f32);
  /// Makes the operation that gives `value` write `destination` instead.
  void store(Id value, Id destination);

  const TensorSpec& spec(Id id) const { return tensors[static_cast<int>(id)].spec; }
  /// The handle may be null.
  Descriptor operation_graph(cudnnHandle_t handle) const;

  const Problem& problem;
  bool adds_atomically;  ///< Attention's gradient may sum dquery in any order.
  std::vector<Tensor> tensors;
  std::vector<Staging> stagings;
  std::size_t workspace_bytes = 0;  ///< Of stand-ins and unwanted outputs. cuDNN's own follows.

 private:
  struct Node {
    Descriptor::Kind kind;
    std::vector<Attribute> attributes;
    Ports ports;
  };

  Id add_tensor(const TensorSpec& spec, Home home);
  Home reserve(std::size_t bytes);

  std::vector<Node> nodes_;
};

/// Stands for cuDNN's booleans, which only intermediates have.
inline constexpr Type boolean = u4;

cudnnDataType_t data_type_of(Type type);
/// The type in which cuDNN computes on data of this type.
inline Type arithmetic_of(Type type) { return type == f64 ? f64 : f32; }
/// The tensor with other dimensions, and the strides of a dense layout. cuDNN tells layouts by
/// their strides, even along axes of one element.
TensorSpec dense(TensorSpec spec, const Dims& dims, const Layout& layout = row_major);
/// Channels-last or else row-major, if the problem's operands in these roles all have it.
Layout shared_layout(const Problem& problem, std::initializer_list<Role> roles);

// images.cpp
void lower_convolution(Lowering& graph);
void lower_pooling(Lowering& graph);
// epilogue.cpp: gives the last step's value, and sees the extra operands in `layout`.
Lowering::Id lower_epilogue(Lowering& graph, Lowering::Id anchor, const Layout& layout);
/// A network adds the bias and then the residual, but cuDNN's precompiled engines take them only
/// the other way round. This swaps the two, if the epilogue starts with them.
Problem with_residual_first(Problem problem);
/// cuDNN's good engines want two spatial axes or three, so this adds axes of one element.
Dims planar(const Dims& image);
// norm.cpp
void lower_norm(Lowering& graph);
void lower_norm_gradient(Lowering& graph);
// attention.cpp
void lower_attention(Lowering& graph);
void lower_attention_gradient(Lowering& graph);

}  // namespace keirin::cuda_plugin::cudnn

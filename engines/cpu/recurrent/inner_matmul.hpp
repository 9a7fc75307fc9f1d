// A matmul that another kernel runs as one of its parts, on its own operands and workspace.
#pragma once

#include <keirin/engine.hpp>

namespace keirin::engines {

class InnerMatmul {
 public:
  /// A view of an operand of the outer problem, or without a role, of its workspace.
  struct View {
    TensorSpec spec;
    std::int64_t offset = 0;  ///< In bytes.
    std::optional<Role> role = {};
  };

  /// x, w and the result, which is not empty.
  InnerMatmul(const Request& outer, const std::array<View, 3>& views);

  std::size_t workspace() const { return workspace_; }
  /// Its own workspace is that many bytes into the outer one.
  void run(const Context& outer, std::int64_t workspace_at) const;

 private:
  std::array<View, 3> views_;
  Problem problem_;
  std::size_t workspace_;
  Kernel kernel_;
};

}  // namespace keirin::engines

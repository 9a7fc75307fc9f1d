// Memory for a stage's outputs, which is used again once the caller has let go of it.
//
// Fresh memory takes a page fault for every page. malloc would spare those only at a steady size,
// and a decoder's outputs are a little longer in each call.
#pragma once

#include <keirin/stage.hpp>
#include <list>

#include "src/core/fork.hpp"

namespace keirin::detail {

class OutputPool : public std::enable_shared_from_this<OutputPool> {
 public:
  /// The arrays may outlive the pool.
  std::vector<Array> allocate(std::span<const TensorSpec> specs, Device& device);
  void free_idle();

 private:
  struct Block {
    std::shared_ptr<void> memory;
    std::size_t bytes;
  };
  /// A block moves between lists, so that taking it back allocates nothing.
  using Blocks = std::list<Block>;

  /// For each spec, an idle block that suits it, or none. Tells whether others had to be freed.
  bool take_idle(std::span<const TensorSpec> specs, std::vector<Blocks>& taken);
  void keep(Blocks block);

  BriefMutex mutex_;
  Blocks idle_;
  std::size_t idle_bytes_ = 0;
  std::size_t most_idle_bytes_ = 0;
};

}  // namespace keirin::detail

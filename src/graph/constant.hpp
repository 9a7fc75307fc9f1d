// What a Constant holds.
#pragma once

#include <keirin/graph.hpp>

namespace keirin::detail {

struct ConstantData {
  std::shared_ptr<const void> memory;
  std::size_t bytes;
  std::uint64_t id;

  static Constant of(std::shared_ptr<const void> memory, std::size_t bytes);
};

}  // namespace keirin::detail

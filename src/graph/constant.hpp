// What a Constant holds: its bytes, or the means to write them again from their packed form.
#pragma once

#include <keirin/engine.hpp>
#include <keirin/graph.hpp>

#include "src/core/fork.hpp"

namespace keirin::detail {

struct ConstantData {
  /// Writes all the bytes, on the threads of the context.
  using Restorer = std::function<void(void* bytes, const Context&)>;

  ConstantData(std::shared_ptr<const void> memory, std::size_t bytes, bool is_owned);

  static ConstantData& of(const Constant& constant) { return *constant.data_; }
  static Constant make(std::shared_ptr<const void> memory, std::size_t bytes, bool is_owned);

  /// The bytes, for as long as the result lives. They are restored if nothing else holds them.
  std::shared_ptr<const void> borrow(const Context& context = {});
  /// The bytes, which the constant keeps from now on.
  const void* pin();
  /// Keeps the restorer in place of the bytes, unless they are pinned. The first restorer stays,
  /// so that a later packing goes with the plans that use it.
  void give_up(Restorer restorer);
  bool is_aligned_to(std::size_t alignment) const;

  const std::uint64_t id;
  const std::size_t bytes;
  /// Whether the memory is the library's, and large enough to matter. If not, nothing here changes.
  const bool may_give_up;

 private:
  BriefMutex mutex_;
  std::shared_ptr<const void> kept_;
  std::weak_ptr<const void> current_;  ///< There is never more than one copy of the bytes.
  std::shared_ptr<const Restorer> restorer_;
  bool is_pinned_ = false;
  LongMutex restoring_;
};

}  // namespace keirin::detail

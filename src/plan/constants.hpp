// What is made from constants (uploaded, folded or packed), made once and shared between plans.
#pragma once

#include <atomic>
#include <unordered_map>

#include "src/core/fork.hpp"
#include "src/graph/graph_data.hpp"
#include "src/plan/blueprint.hpp"

namespace keirin::detail {

/// A way to make some memory from constants. It lives as long as a plan depends on it, even after
/// the memory has gone, so that what was made from that memory in turn is found without remaking
/// it.
struct Derivation {
  std::uint64_t id = 0;  ///< Never reused, so it can stand for the whole recipe in further keys.
  LongMutex mutex;       ///< Held while making the memory.
  std::weak_ptr<void> memory;
};

class Derivations : public std::enable_shared_from_this<Derivations> {
 public:
  std::shared_ptr<Derivation> find_or_add(const std::string& key);
  /// Memory that counts towards `bytes` while it lives.
  std::shared_ptr<void> allocate(Device& device, std::size_t bytes);
  std::size_t bytes() const { return bytes_; }

 private:
  BriefMutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<Derivation>> by_key_;
  std::uint64_t last_id_ = 0;
  std::atomic<std::size_t> bytes_ = 0;
};

/// Provides the constant and folded buffers of one plan. It makes only what the plan reads when it
/// runs and no other plan has, and frees what it needed only on the way as soon as it can.
class ConstantBinder {
 public:
  /// What the binder needs goes into `keep_alive`, for the plan to hold. `context` has the threads.
  ConstantBinder(const Blueprint& blueprint, const GraphData& graph, Device& device,
                 Derivations& derivations, const Context& context,
                 std::vector<std::shared_ptr<const void>>& keep_alive);

  std::byte* address_of(const Place& place);

 private:
  using Memory = std::shared_ptr<void>;

  struct FoldState {
    Derivation* derivation;
    Memory memory = {};
    int readers = 0;  ///< The plan's calls, and the folds that must still be run.
  };

  void find_derivations();
  void count_readers();
  /// Calls `visit(fold)` for each place of the call that lies in a fold other than `own`.
  void for_each_source(const KernelCall& call, int own, const auto& visit) const;

  Derivation& derivation(const std::string& key);
  const Constant& constant_of(int buffer) const;
  Memory memory_of_constant(int buffer);
  Memory memory_of_fold(int fold);
  Memory run_fold(int index);

  const Blueprint& blueprint_;
  const GraphData& graph_;
  Device& device_;
  Derivations& derivations_;
  Context context_;
  std::vector<std::shared_ptr<const void>>& keep_alive_;
  std::vector<FoldState> folds_;
};

}  // namespace keirin::detail

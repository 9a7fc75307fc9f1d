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
  /// The same memory, which counts towards `bytes` while it lives.
  std::shared_ptr<void> counted(std::shared_ptr<void> memory, std::size_t bytes);
  std::size_t bytes() const { return bytes_; }

 private:
  BriefMutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<Derivation>> by_key_;
  std::uint64_t last_id_ = 0;
  std::atomic<std::size_t> bytes_ = 0;
};

/// The constant and folded buffers that a blueprint's runs read.
struct BoundConstants {
  std::vector<std::byte*> addresses;  ///< By the numbers of `Blueprint::buffers`.
  std::vector<std::shared_ptr<const void>> keep_alive;
  std::unordered_map<const void*, std::size_t> bytes_by_block;

  /// Of the blocks that these read and the others do not.
  std::size_t bytes_beyond(const BoundConstants& others) const;
};

/// What becomes of a constant once packings hold all of it. Only a model, whose plans need it again
/// and again and in host memory, has it given up.
enum class Originals : std::uint8_t { kept, given_up };

struct Resources;

/// Folds, packs and uploads only what the plan reads when it runs and no other plan has, and frees
/// what it needed only on the way as soon as it can.
std::shared_ptr<const BoundConstants> bind_constants(const Blueprint& blueprint,
                                                     const GraphData& graph, Resources& resources,
                                                     Originals originals = Originals::kept);

}  // namespace keirin::detail

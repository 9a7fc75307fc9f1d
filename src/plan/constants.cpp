#include "src/plan/constants.hpp"

#include "src/core/key.hpp"
#include "src/core/pages.hpp"
#include "src/graph/constant.hpp"
#include "src/plan/plan_data.hpp"
#include "src/plan/unpacking.hpp"

namespace keirin::detail {
namespace {

/// The memory of a derivation, from `make` unless it is still alive. Other threads wait for it.
template <class Make>
std::shared_ptr<void> obtain(Derivation& derivation, const Make& make) {
  const std::lock_guard lock(derivation.mutex);
  std::shared_ptr<void> memory = derivation.memory.lock();
  if (memory) return memory;
  memory = make();
  const std::shared_lock no_fork(fork_gate());
  derivation.memory = memory;
  return memory;
}

std::byte* offset_by(const std::shared_ptr<void>& memory, std::size_t bytes) {
  return static_cast<std::byte*>(memory.get()) + bytes;
}

/// A constant this small counts by its bytes and not by its id. Each graph has its own zeros and
/// scales, and they must not keep graphs from sharing the weights that are packed with them.
constexpr std::size_t most_bytes_in_a_key = 64;

class ConstantBinder {
 public:
  ConstantBinder(const Blueprint& blueprint, const GraphData& graph, Resources& resources,
                 Originals originals)
      : graph_(graph),
        device_(*resources.device),
        derivations_(*resources.derivations),
        context_{.pool = resources.pool.get(), .threads = blueprint.threads},
        gives_up_(originals == Originals::given_up),
        buffers_(blueprint.buffers()),
        homes_(buffers_.size()) {
    blueprint.for_each_call([&](const KernelCall& call, const auto& place_of) {
      if (call.is_idle) return;
      std::vector<Place> places;
      for (std::size_t slot = 0; slot < call.buffers.size(); ++slot) {
        const Place place = place_of(slot);
        if (call.is_folded) {
          places.push_back(place);
        } else if (has_bytes(place) && buffers_[place.buffer].is_constant()) {
          read_by_runs_.push_back(place.buffer);
        }
      }
      if (call.is_folded) add_fold(call, std::move(places));
    });
    count_readers();
  }

  BoundConstants run() && {
    bound_.addresses.resize(buffers_.size());
    for (const int buffer : read_by_runs_) {
      if (bound_.addresses[buffer] != nullptr) continue;
      const Home& home = homes_[buffer];
      const Memory memory = home.fold < 0 ? memory_of_constant(buffer) : memory_of_fold(home.fold);
      bound_.keep_alive.push_back(memory);
      bound_.bytes_by_block[memory.get()] =
          home.fold < 0 ? bytes_of(buffer) : folds_[home.fold].bytes;
      bound_.addresses[buffer] = offset_by(memory, home.offset);
    }
    for (auto& [id, weight] : weights_) let_go(weight);  // Others' plans may have packed them.
    return std::move(bound_);
  }

 private:
  using Memory = std::shared_ptr<void>;

  /// A folded call. All that it writes lies in one allocation.
  struct Fold {
    const KernelCall* call;
    std::vector<Place> places;
    std::size_t bytes = 0;
    std::vector<int> sources = {};  ///< The folds that it reads from, which come before it.
    std::shared_ptr<Derivation> derivation = {};
    Memory memory = {};
    int readers = 0;  ///< The plan's calls, and the folds that must still be run.
    bool is_read_by_runs = false;
  };

  /// A constant that may be given up. That is done as soon as its last fold has run, so that a
  /// model never has more than a few weights twice.
  struct Weight {
    const Constant* constant = nullptr;
    int readers = 0;  ///< The plan's calls that read it, and the folds that must still be run.
    /// The folds that pack it and can unpack it, for the runs, each with its slot there.
    std::vector<std::pair<const Fold*, int>> packs = {};
    std::shared_ptr<const void> bytes = {};  ///< Held, so that it is restored only once.
  };

  /// Where a folded buffer lies.
  struct Home {
    int fold = -1;
    std::size_t offset = 0;
  };

  std::size_t bytes_of(int buffer) const { return buffers_[buffer].bytes.hint(); }
  bool has_bytes(const Place& place) const {
    return place.buffer >= 0 && bytes_of(place.buffer) != 0;
  }
  const TensorData& tensor_of(int buffer) const { return graph_.tensors[buffers_[buffer].tensor]; }

  /// A folded buffer belongs to the first fold that touches it.
  void add_fold(const KernelCall& call, std::vector<Place> places) {
    Fold fold{&call, std::move(places)};
    std::string key = call.key;
    for (const Place& place : fold.places) {
      if (!has_bytes(place)) continue;
      const Storage storage = buffers_[place.buffer].storage;
      Home& home = homes_[place.buffer];
      append_bytes(key, storage, place.offset.hint());
      if (storage == Storage::constant) {
        append_identity(key, *tensor_of(place.buffer).constant);
      } else if (storage == Storage::folded && home.fold < 0) {
        home = {static_cast<int>(folds_.size()), aligned_size(fold.bytes)};
        fold.bytes = home.offset + bytes_of(place.buffer);
      } else if (storage == Storage::folded && home.fold < std::ssize(folds_)) {
        append_bytes(key, folds_[home.fold].derivation->id, home.offset);
        fold.sources.push_back(home.fold);
      }
    }
    fold.derivation = derivation(key);
    folds_.push_back(std::move(fold));
  }

  static void append_identity(std::string& key, const Constant& constant) {
    append_bytes(key, constant.bytes());
    if (constant.bytes() > most_bytes_in_a_key) return append_bytes(key, constant.id());
    key.append(static_cast<const char*>(constant.data()), constant.bytes());
  }

  /// What another plan has made already needs none of its sources.
  void count_readers() {
    for (const int buffer : read_by_runs_) {
      if (Weight* const weight = weight_at({buffer})) ++weight->readers;
      if (homes_[buffer].fold < 0) continue;
      ++folds_[homes_[buffer].fold].readers;
      folds_[homes_[buffer].fold].is_read_by_runs = true;
    }
    for (auto fold = folds_.rbegin(); fold != folds_.rend(); ++fold) {
      if (fold->readers == 0) continue;
      fold->memory = obtain(*fold->derivation, [] { return Memory(); });
      if (fold->is_read_by_runs && fold->call->packs && fold->call->kernel->unpack) {
        for (const int slot : unpackable_slots(*fold->call)) {
          if (Weight* const weight = weight_at(fold->places[slot]))
            weight->packs.emplace_back(&*fold, slot);
        }
      }
      if (fold->memory) continue;
      for (const int source : fold->sources) ++folds_[source].readers;
      for (const Place& place : fold->places) {
        if (Weight* const weight = weight_at(place)) ++weight->readers;
      }
    }
  }

  /// Null unless the place is in a constant that may be given up.
  Weight* weight_at(const Place& place) {
    if (!gives_up_ || !has_bytes(place) || buffers_[place.buffer].storage != Storage::constant) {
      return nullptr;
    }
    const Constant& constant = *tensor_of(place.buffer).constant;
    if (!ConstantData::of(constant).may_give_up) return nullptr;
    return &weights_.try_emplace(constant.id(), Weight{&constant}).first->second;
  }

  void let_go(Weight& weight) {
    if (weight.readers > 0) return;
    std::vector<PackedView> views;
    views.reserve(weight.packs.size());
    for (const auto& [fold, slot] : std::exchange(weight.packs, {})) {
      const auto offset = static_cast<std::size_t>(fold->places[slot].offset.hint());
      views.push_back({*fold->call, slot, offset, fold->memory, fold->derivation});
    }
    keep_only_packed(*weight.constant, std::move(views));
    weight.bytes.reset();
  }

  std::shared_ptr<Derivation> derivation(const std::string& key) {
    std::shared_ptr<Derivation> found = derivations_.find_or_add(key);
    bound_.keep_alive.push_back(found);
    return found;
  }

  Memory memory_of_constant(int buffer) {
    ConstantData& constant = ConstantData::of(*tensor_of(buffer).constant);
    const DeviceFacts& facts = device_.facts();
    const int alignment = std::max({tensor_of(buffer).alignment, facts.default_alignment, 1});
    if (facts.host_memory && constant.is_aligned_to(alignment)) {
      const std::shared_ptr<const void> bytes = constant.borrow(context_);
      if (Weight* const weight = weight_at({buffer})) weight->bytes = bytes;
      return std::const_pointer_cast<void>(bytes);
    }
    std::string key = "upload";
    append_bytes(key, constant.id);
    return obtain(*derivation(key), [&] {
      Memory memory = allocate(constant.bytes);
      device_.upload(memory.get(), constant.borrow(context_).get(), constant.bytes);
      return memory;
    });
  }

  /// Depth first, but without recursion, since a chain of folds can be as long as the graph.
  Memory memory_of_fold(int index) {
    for (std::vector<int> pending = {index}; !pending.empty();) {
      Fold& fold = folds_[pending.back()];
      if (fold.memory) {
        pending.pop_back();
        continue;
      }
      const std::size_t waiting = pending.size();
      std::ranges::copy_if(fold.sources, std::back_inserter(pending),
                           [&](int source) { return !folds_[source].memory; });
      if (pending.size() > waiting) continue;
      fold.memory = obtain(*fold.derivation, [&] { return run_fold(fold); });
      for (const int source : fold.sources) {
        if (--folds_[source].readers == 0) folds_[source].memory.reset();
      }
      for (const Place& place : fold.places) {
        Weight* const weight = weight_at(place);
        if (weight != nullptr && --weight->readers == 0) let_go(*weight);
      }
    }
    return folds_[index].memory;
  }

  Memory allocate(std::size_t bytes) {
    return derivations_.counted(gives_up_ ? allocate_weights(bytes) : device_.allocate(bytes),
                                bytes);
  }

  Memory run_fold(Fold& fold) {
    fold.memory = allocate(fold.bytes);
    std::vector<Memory> borrowed;
    const auto address_for = [&](std::size_t slot) -> std::byte* {
      const Place& place = fold.places[slot];
      if (!has_bytes(place)) return nullptr;
      const Storage storage = buffers_[place.buffer].storage;
      const Home& home = homes_[place.buffer];
      borrowed.push_back(storage == Storage::constant ? memory_of_constant(place.buffer)
                         : storage == Storage::folded ? folds_[home.fold].memory
                                                      : device_.allocate(bytes_of(place.buffer)));
      return offset_by(borrowed.back(), home.offset + place.offset.hint());
    };
    // Timing is the device's way to wait until the work is done.
    device_.time([&] { (*fold.call)(context_, address_for); });
    return fold.memory;
  }

  const GraphData& graph_;
  Device& device_;
  Derivations& derivations_;
  Context context_;
  bool gives_up_;
  const std::vector<Buffer> buffers_;
  std::vector<Home> homes_;  ///< One for each buffer.
  std::vector<int> read_by_runs_;
  BoundConstants bound_;
  std::vector<Fold> folds_;
  std::unordered_map<std::uint64_t, Weight> weights_;  ///< By their ids.
};

}  // namespace

std::shared_ptr<Derivation> Derivations::find_or_add(const std::string& key) {
  // `key = key` is not const, so moving this deleter cannot fail and leave it without `self`.
  auto forget = [self = shared_from_this(), key = key](Derivation* derivation) {
    delete derivation;
    const std::lock_guard lock(self->mutex_);
    const auto entry = self->by_key_.find(key);
    if (entry != self->by_key_.end() && entry->second.expired()) self->by_key_.erase(entry);
  };
  // Made before the lock is taken, and so dropped after it is released: `forget` takes it too.
  std::shared_ptr<Derivation> fresh(new Derivation, std::move(forget));
  const std::lock_guard lock(mutex_);
  std::weak_ptr<Derivation>& entry = by_key_[key];
  if (std::shared_ptr<Derivation> known = entry.lock()) return known;
  fresh->id = ++last_id_;
  entry = fresh;
  return fresh;
}

std::shared_ptr<void> Derivations::counted(std::shared_ptr<void> memory, std::size_t bytes) {
  void* const address = memory.get();
  bytes_ += bytes;
  return {address, [self = shared_from_this(), memory = std::move(memory), bytes](void*) mutable {
            memory.reset();
            self->bytes_ -= bytes;
          }};
}

std::size_t BoundConstants::bytes_beyond(const BoundConstants& others) const {
  std::size_t total = 0;
  for (const auto& [block, bytes] : bytes_by_block) {
    if (!others.bytes_by_block.contains(block)) total += bytes;
  }
  return total;
}

std::shared_ptr<const BoundConstants> bind_constants(const Blueprint& blueprint,
                                                     const GraphData& graph, Resources& resources,
                                                     Originals originals) {
  WeightRecycler recycler;
  return std::make_shared<BoundConstants>(
      ConstantBinder(blueprint, graph, resources, originals).run());
}

}  // namespace keirin::detail

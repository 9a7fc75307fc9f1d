#include "src/plan/constants.hpp"

#include "src/core/key.hpp"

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

std::shared_ptr<void> Derivations::allocate(Device& device, std::size_t bytes) {
  std::shared_ptr<void> memory = device.allocate(bytes);
  void* const address = memory.get();
  bytes_ += bytes;
  return {address, [self = shared_from_this(), memory = std::move(memory), bytes](void*) mutable {
            memory.reset();
            self->bytes_ -= bytes;
          }};
}

ConstantBinder::ConstantBinder(const Blueprint& blueprint, const GraphData& graph, Device& device,
                               Derivations& derivations, const Context& context,
                               std::vector<std::shared_ptr<const void>>& keep_alive)
    : blueprint_(blueprint),
      graph_(graph),
      device_(device),
      derivations_(derivations),
      context_(context),
      keep_alive_(keep_alive) {
  find_derivations();
  count_readers();
}

void ConstantBinder::find_derivations() {
  folds_.reserve(blueprint_.folds.size());
  for (const Fold& fold : blueprint_.folds) {
    std::string key = fold.key;
    for (const Place& place : fold.call.places) {
      if (place.buffer < 0) continue;
      const Home& home = blueprint_.homes[place.buffer];
      if (blueprint_.buffers[place.buffer].storage == Storage::constant) {
        append_bytes(key, Storage::constant, constant_of(place.buffer).id());
      } else if (home.fold >= 0 && home.fold < std::ssize(folds_)) {
        append_bytes(key, Storage::folded, folds_[home.fold].derivation->id, home.offset);
      }
    }
    folds_.push_back({&derivation(key)});
  }
}

void ConstantBinder::for_each_source(const KernelCall& call, int own, const auto& visit) const {
  for (const Place& place : call.places) {
    const int source = place.buffer < 0 ? -1 : blueprint_.homes[place.buffer].fold;
    if (source >= 0 && source != own) visit(source);
  }
}

/// What another plan has made already needs none of its sources.
void ConstantBinder::count_readers() {
  const auto count = [&](int source) { ++folds_[source].readers; };
  for (const KernelCall& call : blueprint_.calls) for_each_source(call, -1, count);
  for (int index = static_cast<int>(folds_.size()) - 1; index >= 0; --index) {
    FoldState& fold = folds_[index];
    if (fold.readers == 0) continue;
    fold.memory = obtain(*fold.derivation, [] { return Memory(); });
    if (!fold.memory) for_each_source(blueprint_.folds[index].call, index, count);
  }
}

std::byte* ConstantBinder::address_of(const Place& place) {
  const Home& home = blueprint_.homes[place.buffer];
  if (blueprint_.buffers[place.buffer].bytes == 0) return nullptr;
  const Memory memory =
      home.fold < 0 ? memory_of_constant(place.buffer) : memory_of_fold(home.fold);
  keep_alive_.push_back(memory);
  return offset_by(memory, home.offset + place.offset);
}

Derivation& ConstantBinder::derivation(const std::string& key) {
  const std::shared_ptr<Derivation> found = derivations_.find_or_add(key);
  keep_alive_.push_back(found);
  return *found;
}

const Constant& ConstantBinder::constant_of(int buffer) const {
  return *graph_.tensors[blueprint_.buffers[buffer].tensor].constant;
}

ConstantBinder::Memory ConstantBinder::memory_of_constant(int buffer) {
  const Constant& constant = constant_of(buffer);
  const DeviceFacts& facts = device_.facts();
  const int alignment = std::max(
      {graph_.tensors[blueprint_.buffers[buffer].tensor].alignment, facts.default_alignment, 1});
  if (facts.host_memory && reinterpret_cast<std::uintptr_t>(constant.data()) % alignment == 0) {
    return {std::make_shared<Constant>(constant), const_cast<void*>(constant.data())};
  }
  std::string key = "upload";
  append_bytes(key, constant.id());
  return obtain(derivation(key), [&] {
    Memory memory = derivations_.allocate(device_, constant.bytes());
    device_.upload(memory.get(), constant.data(), constant.bytes());
    return memory;
  });
}

/// Depth first, but without recursion, since a chain of folds can be as long as the graph.
ConstantBinder::Memory ConstantBinder::memory_of_fold(int fold) {
  if (folds_[fold].memory) return folds_[fold].memory;
  for (std::vector<int> pending = {fold}; !pending.empty();) {
    const int index = pending.back();
    const KernelCall& call = blueprint_.folds[index].call;
    if (folds_[index].memory) {
      pending.pop_back();
      continue;
    }
    for_each_source(call, index, [&](int source) {
      if (!folds_[source].memory) pending.push_back(source);
    });
    if (pending.back() != index) continue;
    folds_[index].memory = obtain(*folds_[index].derivation, [&] { return run_fold(index); });
    for_each_source(call, index, [&](int source) {
      if (--folds_[source].readers == 0) folds_[source].memory.reset();
    });
  }
  return folds_[fold].memory;
}

ConstantBinder::Memory ConstantBinder::run_fold(int index) {
  const Fold& fold = blueprint_.folds[index];
  folds_[index].memory = derivations_.allocate(device_, fold.bytes);
  std::vector<Memory> borrowed;
  const auto address_for = [&](const Place& place) -> std::byte* {
    if (place.buffer < 0 || blueprint_.buffers[place.buffer].bytes == 0) return nullptr;
    const Buffer& buffer = blueprint_.buffers[place.buffer];
    const Home& home = blueprint_.homes[place.buffer];
    borrowed.push_back(buffer.storage == Storage::constant ? memory_of_constant(place.buffer)
                       : buffer.storage == Storage::folded ? folds_[home.fold].memory
                                                           : device_.allocate(buffer.bytes));
    return offset_by(borrowed.back(), home.offset + place.offset);
  };
  // Timing is the device's way to wait until the work is done.
  device_.time([&] { fold.call(context_, address_for); });
  return folds_[index].memory;
}

}  // namespace keirin::detail

#include "src/plan/blueprint.hpp"

#include "src/core/key.hpp"
#include "src/graph/graph_data.hpp"
#include "src/plan/offsets.hpp"
#include "src/plan/workspace.hpp"

namespace keirin::detail {
namespace {

/// A packing's key leaves out the rest of the problem, so that every batch size shares it.
std::string key_of(const KernelCall& call) {
  std::string key;
  if (!call.packs) {
    append_key(key, call.problem());
    key += call.candidate.tag();
  } else {
    const Packing& packing = *CandidateData::of(call.candidate).config.packing;
    append_bytes(key, packing.bytes, packing.key.size());
    key += packing.key;
  }
  for (std::size_t slot = 0; slot < call.packed_slot(); ++slot) {
    if (call.places[slot].buffer < 0) continue;
    const Operand& operand = call.problem().operands[slot];
    append_bytes(key, operand.role, operand.spec.type, operand.spec.rank(),
                 call.places[slot].offset);
    for (int axis = 0; axis < operand.spec.rank(); ++axis) {
      append_bytes(key, operand.spec.dims[axis], operand.spec.strides[axis]);
    }
  }
  return key;
}

class Assembler {
 public:
  Assembler(Program program, int threads) : program_(std::move(program)) {
    blueprint_.threads = threads;
  }

  void add(KernelCall run) {
    const Candidate& candidate = run.candidate;
    if (!run.is_folded) {
      run.step = static_cast<int>(blueprint_.steps.size());
      blueprint_.steps.push_back({run.problem(), candidate.tag(), candidate.notes(),
                                  run.origin() == Origin::layout_copy,
                                  std::min(run.threads, blueprint_.threads)});
    }
    if (writes_nothing(run.problem())) return;
    const Config& config = CandidateData::of(candidate).config;
    if (config.packing) add_packing(*config.packing, run);
    if (config.workspace != 0) {
      run.places[run.workspace_slot()] = {
          program_.add_buffer({Storage::intermediate, config.workspace})};
    }
    add_call(std::move(run));
  }

  Blueprint finish() && {
    blueprint_.buffers = std::move(program_.buffers);
    blueprint_.ports = std::move(program_.ports);
    blueprint_.homes.resize(blueprint_.buffers.size());
    place_folded_buffers();
    place_intermediates();
    return std::move(blueprint_);
  }

 private:
  /// Takes from `run` the operands that only the packing reads.
  void add_packing(const Packing& packing, KernelCall& run) {
    KernelCall pack = run;
    pack.packs = true;
    pack.is_folded = is_constant(packing, run.problem());
    for (std::size_t slot = 0; slot < run.packed_slot(); ++slot) {
      if (!contains(packing.reads, run.problem().operands[slot].role)) {
        pack.places[slot] = {};
      } else if (!packing.run_reads_too) {
        run.places[slot] = {};
      }
    }
    const Storage storage = pack.is_folded ? Storage::folded : Storage::intermediate;
    const Place packed{program_.add_buffer({storage, packing.bytes})};
    pack.places[pack.packed_slot()] = run.places[run.packed_slot()] = packed;
    add_call(std::move(pack));
  }

  void add_call(KernelCall call) {
    if (!call.is_folded) return blueprint_.calls.push_back(std::move(call));
    std::string key = key_of(call);
    blueprint_.folds.push_back({std::move(call), 0, std::move(key)});
  }

  /// A folded buffer belongs to the first fold that touches it. An empty one needs no home.
  void place_folded_buffers() {
    for (int index = 0; index < std::ssize(blueprint_.folds); ++index) {
      Fold& fold = blueprint_.folds[index];
      for (const Place& place : fold.call.places) {
        if (place.buffer < 0 || blueprint_.homes[place.buffer].fold >= 0) continue;
        const Buffer& buffer = blueprint_.buffers[place.buffer];
        if (buffer.storage != Storage::folded || buffer.bytes == 0) continue;
        blueprint_.homes[place.buffer] = {index, aligned_size(fold.bytes)};
        fold.bytes = aligned_size(fold.bytes) + buffer.bytes;
      }
    }
  }

  void place_intermediates() {
    std::vector<Lifetime> lifetimes;
    std::vector<int> lifetime_of(blueprint_.buffers.size(), -1);
    for (int time = 0; time < std::ssize(blueprint_.calls); ++time) {
      for (const Place& place : blueprint_.calls[time].places) {
        if (place.buffer < 0) continue;
        const Buffer& buffer = blueprint_.buffers[place.buffer];
        if (buffer.storage != Storage::intermediate || buffer.bytes == 0) continue;
        if (lifetime_of[place.buffer] < 0) {
          lifetime_of[place.buffer] = static_cast<int>(lifetimes.size());
          lifetimes.push_back({.bytes = buffer.bytes, .first = time});
        }
        lifetimes[lifetime_of[place.buffer]].last = time;
      }
    }
    blueprint_.workspace_bytes = assign_offsets(lifetimes);
    for (std::size_t buffer = 0; buffer < lifetime_of.size(); ++buffer) {
      if (lifetime_of[buffer] < 0) continue;
      blueprint_.homes[buffer].offset = lifetimes[lifetime_of[buffer]].offset;
    }
  }

  Program program_;
  Blueprint blueprint_;
};

}  // namespace

std::size_t Blueprint::host_bytes() const {
  // What a kernel and its config hold is hidden from us. This is typical of the built-in ones.
  constexpr std::size_t kernel_bytes = 2048;
  const auto of_call = [&](const KernelCall& call) {
    const std::size_t problem = sizeof(Problem) + call.places.size() * sizeof(Operand) +
                                call.problem().epilogue.size() * sizeof(EpilogueStep);
    return kernel_bytes + 2 * problem;  // The candidate has one, and `steps` another.
  };
  std::size_t bytes = sizeof(Blueprint) + buffers.size() * (sizeof(Buffer) + sizeof(Home)) +
                      ports.size() * sizeof(Port);
  for (const KernelCall& call : calls) bytes += of_call(call);
  for (const Fold& fold : folds) bytes += of_call(fold.call) + fold.key.size();
  return bytes;
}

Blueprint make_blueprint(Program program, std::vector<KernelCall> calls, int threads) {
  Assembler assembler(std::move(program), threads);
  for (KernelCall& call : calls) assembler.add(std::move(call));
  return std::move(assembler).finish();
}

}  // namespace keirin::detail

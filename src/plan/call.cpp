#include "src/plan/call.hpp"

#include "src/core/key.hpp"
#include "src/graph/graph_data.hpp"

namespace keirin::detail {
namespace {

/// A packing's key leaves out the rest of the problem, so that every batch size shares it.
std::string key_of(const KernelCall& call) {
  std::string key;
  if (!call.packs) {
    append_key(key, call.problem());
    return key + call.candidate.tag();
  }
  const Packing& packing = *CandidateData::of(call.candidate).config.packing;
  append_bytes(key, packing.bytes, packing.key.size());
  key += packing.key;
  for (std::size_t slot = 0; slot < call.packed_slot(); ++slot) {
    if (call.buffers[slot] == KernelCall::no_buffer) continue;
    const auto& [role, spec, access] = call.problem().operands[slot];
    append_bytes(key, role, spec.type, spec.rank());
    for (int axis = 0; axis < spec.rank(); ++axis) {
      append_bytes(key, spec.dims[axis], spec.strides[axis]);
    }
  }
  return key;
}

int add_temporary(Choice& choice, const Temporary& temporary) {
  choice.temporaries.push_back(temporary);
  return choice.operands + static_cast<int>(choice.temporaries.size()) - 1;
}

void add_call(Choice& choice, KernelCall call) {
  if (call.is_folded) call.key = key_of(call);
  choice.calls.push_back(std::move(call));
}

/// Takes from `run` the operands that only the packing reads.
void add_packing(Choice& choice, const Packing& packing, KernelCall& run) {
  KernelCall pack = run;
  pack.packs = true;
  pack.is_folded = is_constant(packing, run.problem());
  for (std::size_t slot = 0; slot < run.packed_slot(); ++slot) {
    if (!contains(packing.reads, run.problem().operands[slot].role)) {
      pack.buffers[slot] = KernelCall::no_buffer;
    } else if (!packing.run_reads_too) {
      run.buffers[slot] = KernelCall::no_buffer;
    }
  }
  const int packed = add_temporary(choice, {packing.bytes, pack.is_folded});
  pack.buffers[pack.packed_slot()] = run.buffers[run.packed_slot()] = packed;
  add_call(choice, std::move(pack));
}

}  // namespace

std::size_t Choice::host_bytes() const {
  // What a kernel and its config hold is hidden from us. This is typical of the built-in ones.
  constexpr std::size_t kernel_bytes = 2048;
  std::size_t bytes = sizeof(Choice);
  for (const KernelCall& call : calls) {
    bytes += sizeof(call) + call.key.size();
    if (!call.packs) bytes += kernel_bytes + host_bytes_of(call.problem());
  }
  return bytes;
}

Choice make_choice(const Alternative& alternative, std::vector<KernelCall> calls) {
  Choice choice{alternative.operands, alternative.temporaries};
  choice.calls.reserve(calls.size() + 1);
  for (std::size_t part = 0; part < calls.size(); ++part) {
    KernelCall& run = calls[part];
    const std::vector<int>& buffers = alternative.parts[part].buffers;
    run.buffers.assign(buffers.size() + 2, KernelCall::no_buffer);
    std::ranges::copy(buffers, run.buffers.begin());
    run.is_folded = run.task().is_folded;
    run.is_idle = writes_nothing(run.problem());
    const Config& config = CandidateData::of(run.candidate).config;
    if (config.packing && !run.is_idle) add_packing(choice, *config.packing, run);
    if (config.workspace != 0 && !run.is_idle) {
      run.buffers[run.workspace_slot()] = add_temporary(choice, {config.workspace});
    }
    add_call(choice, std::move(run));
  }
  return choice;
}

}  // namespace keirin::detail

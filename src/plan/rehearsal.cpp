#include "src/plan/rehearsal.hpp"

#include "src/plan/choice.hpp"
#include "src/plan/workspace.hpp"

namespace keirin::detail {
namespace {

/// The candidate, with the first kernel that builds for each other part of its alternative.
Choice choice_of(const Selection& selection, const Candidate& candidate) {
  const Alternative& alternative = alternative_of(candidate);
  const auto kernel =
      std::make_shared<Kernel>(*build_kernel(candidate, selection.device, selection.threads));
  const Log silent;
  std::vector<KernelCall> calls;
  calls.reserve(alternative.parts.size());
  for (const Part& part : alternative.parts) {
    calls.push_back(&part.task == &alternative.main_task()
                        ? KernelCall{candidate, kernel}
                        : Chooser(selection, silent).choose(part.task, 0).calls.back());
  }
  return make_choice(alternative, std::move(calls));
}

/// A choice on the race's buffers. It makes what is folded or packed at once.
class Rehearsal {
 public:
  Rehearsal(Choice choice, RaceBuffers& buffers, int threads)
      : choice_(std::move(choice)), buffers_(buffers), homes_(choice_.temporaries.size()) {
    for (std::size_t index = 0; index < homes_.size(); ++index) {
      if (choice_.temporaries[index].is_folded) continue;
      homes_[index].offset = aligned_size(workspace_bytes_);
      workspace_bytes_ = homes_[index].offset + choice_.temporaries[index].bytes;
    }
    for (const KernelCall& each : choice_.calls) {
      if (!each.is_folded || each.is_idle) continue;
      const std::size_t slot = each.packs ? each.packed_slot() : each.problem().slot(Role::result);
      const int made = each.buffers[slot] - choice_.operands;
      const bool has_scratch = each.buffers.back() != KernelCall::no_buffer;
      std::byte* const workspace = buffers.workspace(has_scratch ? workspace_bytes_ : 0);
      // Copies of two constants may have one key, whereas a step has only one packing.
      homes_[made].folded = buffers.derive(each.packs ? each.key : "",
                                           choice_.temporaries[made].bytes, [&](std::byte* memory) {
                                             homes_[made].folded = memory;
                                             call(each, workspace, threads);
                                           });
    }
  }

  std::size_t workspace_bytes() const { return workspace_bytes_; }

  void operator()(std::byte* workspace, int threads) const {
    for (const KernelCall& each : choice_.calls) {
      if (!each.is_folded && !each.is_idle) call(each, workspace, threads);
    }
  }

 private:
  struct Home {
    std::byte* folded = nullptr;
    std::size_t offset = 0;  ///< In the workspace, unless it is folded.
  };

  void call(const KernelCall& call, std::byte* workspace, int threads) const {
    Context context{.pool = &buffers_.venue().pool, .threads = threads};
    call(context, [&](std::size_t slot) -> std::byte* {
      const int buffer = call.buffers[slot];
      if (buffer < choice_.operands) return buffer < 0 ? nullptr : buffers_.operand(buffer);
      const Home& home = homes_[buffer - choice_.operands];
      return home.folded != nullptr ? home.folded : workspace + home.offset;
    });
  }

  Choice choice_;
  const RaceBuffers& buffers_;
  std::vector<Home> homes_;  ///< One for each temporary.
  std::size_t workspace_bytes_ = 0;
};

}  // namespace

Runnable rehearse(const Selection& selection, const Candidate& candidate, RaceBuffers& buffers) {
  Rehearsal rehearsal(choice_of(selection, candidate), buffers, selection.threads);
  return {rehearsal.workspace_bytes(), std::move(rehearsal)};
}

}  // namespace keirin::detail

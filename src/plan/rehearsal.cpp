#include "src/plan/rehearsal.hpp"

#include "src/plan/blueprint.hpp"
#include "src/plan/choice.hpp"

namespace keirin::detail {
namespace {

/// The candidate's alternative in a program of its own, where buffer n is the step's operand n.
Blueprint blueprint_apart(const Selection& selection, Step step, const Candidate& candidate) {
  Program program{.numerics = step.problem.numerics,
                  .default_alignment = selection.device.default_alignment};
  for (int slot = 0; slot < step.slots(); ++slot) {
    const Operand& operand = step.problem.operands[slot];
    const Storage storage = operand.access == Access::constant ? Storage::constant : Storage::input;
    step.places[slot] = {program.add_buffer({storage, operand.spec.bytes()})};
  }
  const Alternative alternative =
      make_alternative(program, step, alternative_of(candidate).changes);
  const auto kernel =
      std::make_shared<Kernel>(*build_kernel(candidate, selection.device, selection.threads));

  program.steps = alternative.steps;
  program.steps.erase(program.steps.begin() + alternative.main);
  const Log silent;
  std::vector<KernelCall> calls = Chooser(selection, program, silent).choose_all();
  calls.insert(calls.begin() + alternative.main,
               {candidate, kernel, places_for(alternative.main_step())});
  return make_blueprint(std::move(program), std::move(calls), selection.threads);
}

/// A blueprint on the race's buffers. It makes what is folded or packed at once.
class Rehearsal {
 public:
  Rehearsal(Blueprint blueprint, RaceBuffers& buffers)
      : blueprint_(std::move(blueprint)), buffers_(buffers) {
    for (const Fold& fold : blueprint_.folds) {
      std::size_t scratch_bytes = 0;
      if (const int scratch = fold.call.places.back().buffer; scratch >= 0) {
        scratch_bytes = blueprint_.buffers[scratch].bytes;
      }
      std::byte* const workspace = buffers.workspace(scratch_bytes);
      // Copies of two constants may have one key, whereas a step has only one packing.
      const std::string key = fold.call.packs ? fold.key : "";
      folds_.emplace_back();
      folds_.back() = buffers.derive(key, fold.bytes, [&](std::byte* memory) {
        folds_.back() = memory;
        call(fold.call, workspace, blueprint_.threads);
      });
    }
  }

  std::size_t workspace_bytes() const { return blueprint_.workspace_bytes; }

  void operator()(std::byte* workspace, int threads) const {
    for (const KernelCall& each : blueprint_.calls) call(each, workspace, threads);
  }

 private:
  void call(const KernelCall& call, std::byte* workspace, int threads) const {
    Context context{.pool = &buffers_.venue().pool, .threads = threads};
    call(context, [&](const Place& place) {
      return place.buffer < 0 ? nullptr : base_of(place.buffer, workspace) + place.offset;
    });
  }

  std::byte* base_of(int buffer, std::byte* workspace) const {
    if (buffer < std::ssize(buffers_.problem().operands)) return buffers_.operand(buffer);
    const Home& home = blueprint_.homes[buffer];
    return (home.fold >= 0 ? folds_[home.fold] : workspace) + home.offset;
  }

  Blueprint blueprint_;
  const RaceBuffers& buffers_;
  std::vector<std::byte*> folds_;
};

}  // namespace

Runnable rehearse(const Selection& selection, const Step& step, const Candidate& candidate,
                  RaceBuffers& buffers) {
  Rehearsal rehearsal(blueprint_apart(selection, step, candidate), buffers);
  return {rehearsal.workspace_bytes(), std::move(rehearsal)};
}

}  // namespace keirin::detail

#include "src/plan/entrant.hpp"

#include "src/plan/blueprint.hpp"

namespace keirin::detail {
namespace {

/// The offer's steps in a program of their own, where buffer n is the piece's operand n.
Blueprint blueprint_apart(const Selection& selection, Step piece, const Offer& offer) {
  Program program{.numerics = piece.problem.numerics,
                  .default_alignment = selection.device.default_alignment};
  for (int slot = 0; slot < piece.slots(); ++slot) {
    const Operand& operand = piece.problem.operands[slot];
    const Storage storage = operand.access == Access::constant ? Storage::constant : Storage::input;
    piece.places[slot] = {program.add_buffer({storage, operand.spec.bytes()})};
  }
  const auto alternative = std::make_shared<const Alternative>(
      make_alternative(program, piece, offer.alternative->changes));
  Kernel kernel = *build_kernel(offer.candidate, selection.device, selection.threads);

  program.steps = alternative->steps;
  program.steps.erase(program.steps.begin() + alternative->anchor);
  const Log silent;
  std::vector<BuiltStep> built = Chooser(selection, program, silent).choose_all();
  built.insert(built.begin() + alternative->anchor,
               {{offer.candidate, alternative}, std::move(kernel)});
  return make_blueprint(std::move(program), std::move(built), selection.threads);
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
      // Copies of two constants may have one key, whereas a piece has only one packing.
      const std::string key = fold.call.part == KernelCall::Part::pack ? fold.key : "";
      folds_.emplace_back();
      folds_.back() = buffers.derive(key, fold.bytes, [&](std::byte* memory) {
        folds_.back() = memory;
        call(fold.call, workspace, blueprint_.threads);
      });
    }
  }

  std::size_t workspace_bytes() const { return blueprint_.workspace_bytes; }

  void operator()(std::byte* workspace, int threads) {
    for (const KernelCall& each : blueprint_.calls) call(each, workspace, threads);
  }

 private:
  void call(const KernelCall& call, std::byte* workspace, int threads) {
    addresses_.clear();
    for (const Place& place : call.places) {
      addresses_.push_back(place.buffer < 0 ? nullptr
                                            : base_of(place.buffer, workspace) + place.offset);
    }
    Context context{.pool = &buffers_.venue().pool, .threads = threads};
    call(addresses_.data(), context);
  }

  std::byte* base_of(int buffer, std::byte* workspace) const {
    if (buffer < std::ssize(buffers_.problem().operands)) return buffers_.operand(buffer);
    const Home& home = blueprint_.homes[buffer];
    return (home.fold >= 0 ? folds_[home.fold] : workspace) + home.offset;
  }

  Blueprint blueprint_;
  const RaceBuffers& buffers_;
  std::vector<std::byte*> folds_;
  std::vector<void*> addresses_;
};

}  // namespace

Entrant make_entrant(const Selection& selection, const Step& piece, const Offer& offer) {
  return {offer.candidate, offer.alternative->folded_bytes, [&](RaceBuffers& buffers) {
            Rehearsal rehearsal(blueprint_apart(selection, piece, offer), buffers);
            return Runnable{rehearsal.workspace_bytes(), std::move(rehearsal)};
          }};
}

}  // namespace keirin::detail

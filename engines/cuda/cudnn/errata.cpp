#include "engines/cuda/cudnn/errata.hpp"

namespace keirin::cuda_plugin::cudnn {
namespace {

/// Keep each as narrow as what is known: an engine that is wrong on one GPU may be five times as
/// fast as the next on another.
struct Erratum {
  const char* fault;
  int first_version;
  int last_version;
  bool (*applies)(const Use&);
  int architecture = 0;  ///< 0 is any.
};

constexpr int unmended = std::numeric_limits<int>::max();

bool convolves_volumes(const Problem& problem) {
  constexpr std::array kinds = {OpKind::conv, OpKind::conv_data_gradient,
                                OpKind::conv_weight_gradient};
  return std::ranges::count(kinds, problem.kind()) != 0 && problem[Role::x].rank() == 5;
}

bool attends(const Use& use) { return use.problem.has(Role::query); }
bool attends_backward(const Use& use) { return use.problem.kind() == OpKind::attention_gradient; }
std::int64_t queries(const Use& use) { return use.problem[Role::query].dims[2]; }
std::int64_t keys(const Use& use) { return use.problem[Role::key].dims[2]; }

bool masks_one_query_of_shared_heads(const Use& use) {
  if (!attends(use) || queries(use) != 1) return false;
  const Problem& problem = use.problem;
  const Causal causal = attends_backward(use) ? problem.as<AttentionGradient>().forward.causal
                                              : problem.as<Attention>().causal;
  return causal == Causal::top_left && problem[Role::query].dims[1] != problem[Role::key].dims[1];
}

constexpr Erratum errata[] = {
    {"can get 3-D convolutions of 16-bit floats wrong", 90800, 91499,
     [](const Use& use) {
       return convolves_volumes(use.problem) && bits_of(use.problem[Role::x].type) == 16;
     }},
    {"can get 3-D convolutions in TF32 wrong", 91002, 91500,
     [](const Use& use) { return convolves_volumes(use.problem) && use.tf32; }},
    {"has a depthwise engine that is not deterministic", 92301, 92301,
     [](const Use& use) { return use.problem.kind() == OpKind::conv && use.engine == 5; }, 86},
    {"can get attention wrong", 91000, 91001, attends},
    {"needs a multiple of 128 keys for attention's gradient", 0, 91500,
     [](const Use& use) { return attends_backward(use) && keys(use) % 128 != 0; }},
    {"cannot take attention's gradient for one query and one key", 0, unmended,
     [](const Use& use) { return attends_backward(use) && queries(use) == 1 && keys(use) == 1; }},
    {"can get a causal mask wrong for one query whose heads share keys", 0, unmended,
     masks_one_query_of_shared_heads},
};

}  // namespace

const char* erratum_for(const Use& use) {
  for (const Erratum& erratum : errata) {
    if (use.version < erratum.first_version || use.version > erratum.last_version) continue;
    if (erratum.architecture != 0 && erratum.architecture != use.architecture) continue;
    if (erratum.applies(use)) return erratum.fault;
  }
  return nullptr;
}

}  // namespace keirin::cuda_plugin::cudnn

#include "src/select/candidate.hpp"

#include "src/core/caught.hpp"
#include "src/core/fail.hpp"

namespace keirin {

std::string_view name_of(Note note) { return detail::listed_name(note); }

const std::string& Candidate::tag() const { return data_->tag; }
const Engine& Candidate::engine() const { return data_->source->engine; }
const Problem& Candidate::problem() const { return data_->alternative->main_task().problem; }
int Candidate::piece() const { return data_->piece; }
int Candidate::priority() const { return data_->rule->priority; }
const std::vector<Note>& Candidate::notes() const { return data_->notes; }
std::size_t Candidate::workspace_bytes() const { return data_->workspace_bytes; }

namespace detail {
namespace {

std::string tag_of(const Engine& engine, const Config& config) {
  std::string tag = engine.name;
  for (const Knob& knob : config.knobs) {
    tag.append(&knob == config.knobs.data() ? "[" : ",");
    tag.append(knob.name).append("=").append(knob.value);
  }
  if (!config.knobs.empty()) tag += ']';
  return tag;
}

}  // namespace

Candidate make_candidate(std::shared_ptr<const Alternative> alternative, int piece,
                         std::shared_ptr<const RegisteredEngine> source, const PriorityRule& rule,
                         Config config) {
  std::string tag = tag_of(source->engine, config);
  std::vector<Note> notes = source->engine.notes;
  for (const Note note : config.notes) {
    if (!contains(notes, note)) notes.push_back(note);
  }
  std::size_t workspace = config.workspace + alternative->temporary_bytes(false);
  if (config.packing && !is_constant(*config.packing, alternative->main_task().problem)) {
    workspace += config.packing->bytes;
  }
  return Candidate(std::make_shared<CandidateData>(
      CandidateData{std::move(alternative), piece, std::move(source), &rule, std::move(config),
                    std::move(tag), std::move(notes), workspace}));
}

bool is_constant(const Packing& packing, const Problem& problem) {
  return std::ranges::all_of(problem.operands, [&](const Operand& operand) {
    return operand.access == Access::constant || !contains(packing.reads, operand.role);
  });
}

Result<Kernel> build_kernel(const Candidate& candidate, const DeviceFacts& device, int threads) {
  const Config& config = CandidateData::of(candidate).config;
  try {
    Kernel kernel = candidate.engine().build({candidate.problem(), device, threads}, config);
    if (!kernel.run) fail("the kernel has no run function");
    if (config.packing && !kernel.pack) fail("the kernel has a packing but no pack function");
    return kernel;
  } catch (...) {
    return caught_refusal();
  }
}

}  // namespace detail
}  // namespace keirin

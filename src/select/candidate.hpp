// What a Candidate holds, and building it.
#pragma once

#include <keirin/candidate.hpp>

#include "src/select/registry.hpp"

namespace keirin::detail {

/// A problem, as it is put to the engines.
struct Question {
  std::shared_ptr<const Problem> problem;
  int piece = 0;
  /// How the planner changed the piece to get this problem, if it did, and the workspace for that.
  std::string_view adaptation = {};
  std::size_t adaptation_bytes = 0;
};

struct CandidateData {
  Question question;
  std::shared_ptr<const RegisteredEngine> source;
  const PriorityRule* rule;
  Config config;
  std::string tag;
  std::vector<Note> notes;
  std::size_t workspace_bytes;

  static const CandidateData& of(const Candidate& candidate) { return *candidate.data_; }
};

template <class Range, class Item>
bool contains(const Range& range, const Item& item) {
  return std::ranges::find(range, item) != range.end();
}

Candidate make_candidate(Question question, std::shared_ptr<const RegisteredEngine> source,
                         const PriorityRule& rule, Config config);

/// Whether all that the packing reads is constant, so that it need only be made once.
bool is_constant(const Packing& packing, const Problem& problem);

Result<Kernel> build_kernel(const Candidate& candidate, const DeviceFacts& device, int threads);

/// The command line that runs this candidate on its problem.
std::string command_for(const Candidate& candidate, int threads);

}  // namespace keirin::detail

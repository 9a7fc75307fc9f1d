// What a Candidate holds, and building it.
#pragma once

#include <keirin/candidate.hpp>

#include "src/lower/alternatives.hpp"
#include "src/select/registry.hpp"

namespace keirin::detail {

struct CandidateData {
  /// The candidate is for its main step, and needs the others done too.
  std::shared_ptr<const Alternative> alternative;
  int piece;
  std::shared_ptr<const RegisteredEngine> source;
  const PriorityRule* rule;
  Config config;
  std::string tag;
  std::vector<Note> notes;
  std::size_t workspace_bytes;

  static const CandidateData& of(const Candidate& candidate) { return *candidate.data_; }
};

inline const Alternative& alternative_of(const Candidate& candidate) {
  return *CandidateData::of(candidate).alternative;
}

template <class Range, class Item>
bool contains(const Range& range, const Item& item) {
  return std::ranges::find(range, item) != range.end();
}

Candidate make_candidate(std::shared_ptr<const Alternative> alternative, int piece,
                         std::shared_ptr<const RegisteredEngine> source, const PriorityRule& rule,
                         Config config);

/// Whether all that the packing reads is constant, so that it need only be made once.
bool is_constant(const Packing& packing, const Problem& problem);

Result<Kernel> build_kernel(const Candidate& candidate, const DeviceFacts& device, int threads);

}  // namespace keirin::detail

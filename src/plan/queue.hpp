// The candidates for a step, over all of its alternatives.
//
// Each alternative is put to the engines, and each engine that accepts one makes an entry in a
// list. The list is sorted once, and an engine is asked for its configs when its entry comes up.
// Say that engine A takes a convolution in any layout at priority 50, engine B only channels-last
// at 60, and engine C only without an epilogue at 70. For a channels-first layer with a bias:
//
//   B with copies        Among the ways to keep the step fused, the priority decides.
//   A as it is
//   A with copies        Copies that an engine does not need count only for further tags.
//   C split              Splitting the step comes after all that keeps it whole.
//
// Nearly every plan takes the first entry, so alternatives are made only when they could come next:
// those with copies at once if an engine that refused might outrank the first entry, and those that
// split once the preferred fused entries are used up.
#pragma once

#include "src/select/ranking.hpp"

namespace keirin::detail {

/// Gives each tag once.
class CandidateQueue {
 public:
  CandidateQueue(const Selection& selection, const Task& task, int piece,
                 Reasons* reasons = nullptr);

  std::optional<Candidate> next();

 private:
  struct Entry {
    std::shared_ptr<const Alternative> alternative;
    RankedEngine ranked;
    Tier tier;
    /// The alternative's changes if it splits the step or has copies that the engine does not need,
    /// and otherwise 0.
    Changes detour;
  };

  /// Lists the alternatives up to `last`, and sorts the entries that are still to come.
  void list(Changes last);
  bool copies_could_come_first() const;
  void add_entries(const std::shared_ptr<const Alternative>& alternative);
  /// Appends the next entry's candidates to `candidates_`, or returns false if there is no entry
  /// left.
  bool ask_next_engine();
  bool widens_needlessly(const Entry& entry) const;

  Selection selection_;
  const Task& task_;
  int piece_;
  Reasons* reasons_;
  std::size_t skipped_;  ///< How many candidates the filter passes over.

  std::vector<Entry> entries_;
  std::size_t next_entry_ = 0;
  Changes unlisted_ = 0;  ///< The first that is.
  std::vector<Candidate> candidates_;
  std::size_t next_candidate_ = 0;
};

}  // namespace keirin::detail

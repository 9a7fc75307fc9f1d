// The candidates for a step, over all of its alternatives.
#pragma once

#include "src/plan/alternatives.hpp"
#include "src/select/ranking.hpp"

namespace keirin::detail {

/// A candidate for the anchor of an alternative.
struct Offer {
  Candidate candidate;
  std::shared_ptr<const Alternative> alternative;
};

/// Tier by tier, and within a tier alternative by alternative, each tag once. An alternative is
/// made only when the ones before it have nothing more to offer.
class Offers {
 public:
  Offers(const Selection& selection, Program& program, const Step& step, int piece,
         Verdicts* verdicts = nullptr);

  std::optional<Offer> next();

 private:
  struct Opened {
    std::shared_ptr<const Alternative> alternative;
    Ranking ranking;
  };

  bool open_another();
  bool has_engines_for_other_steps(const Alternative& alternative) const;
  bool is_wanted(const Candidate& candidate);

  Selection selection_;
  Program& program_;
  const Step& step_;
  int piece_;
  Verdicts* verdicts_;
  int left_to_skip_;

  Changes next_changes_ = 0;
  std::vector<Opened> opened_;
  Tier tier_ = Tier::preferred;
  std::size_t current_ = 0;
  std::vector<Candidate> seen_;
};

/// For steps that must be done whatever the caller's filter says.
const Filter& no_filter();

}  // namespace keirin::detail

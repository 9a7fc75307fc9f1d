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

/// Tier by tier, each tag once. Within a tier the fused alternatives come first, merged by
/// priority, and then the split ones in turn. An alternative is made only when it might have the
/// next offer.
class Offers {
 public:
  Offers(const Selection& selection, Program& program, const Step& step, int piece,
         Reasons* reasons = nullptr);

  std::optional<Offer> next();

 private:
  /// An alternative that has been made, with the engines that accept it.
  struct Opened {
    std::shared_ptr<const Alternative> alternative;
    Ranking ranking;
    Tier earliest;  ///< No offer of it comes in an earlier tier.
  };

  Opened* best_opened();
  /// With changes below `end`.
  bool open_another(Changes end);
  bool copies_could_beat(int priority);
  bool is_needless(const Opened& opened) const;
  bool has_engines_for_other_steps(const Alternative& alternative) const;
  bool is_wanted(const Offer& offer);

  Selection selection_;
  Program& program_;
  const Step& step_;
  int piece_;
  Reasons* reasons_;
  int left_to_skip_;

  Changes next_changes_ = 0;
  std::vector<Opened> opened_;
  std::optional<int> priority_with_copies_;  ///< The highest, once it has been wanted.
  Tier tier_ = Tier::preferred;
  std::vector<Offer> seen_;
};

/// For steps that must be done whatever the caller's filter says.
const Filter& no_filter();

}  // namespace keirin::detail

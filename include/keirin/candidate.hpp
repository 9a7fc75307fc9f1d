// Candidates, the filters that choose among them, and the account of a choice.
#pragma once

#include <iosfwd>
#include <iterator>
#include <keirin/request.hpp>
#include <keirin/tuning.hpp>

namespace KEIRIN_API keirin {

namespace detail {
struct CandidateData;
}

/// An engine with one knob setting, for one problem. `Runtime::plan` builds it.
class Candidate {
 public:
  explicit Candidate(std::shared_ptr<const detail::CandidateData> data) : data_(std::move(data)) {}

  const std::string& tag() const;  ///< Stable, as in `cpu.conv.winograd[tile=4]`.
  const Engine& engine() const;
  const Problem& problem() const;
  int piece() const;  ///< Which piece of the graph the problem is, counted from 0.
  int priority() const;
  const std::vector<Note>& notes() const;
  std::size_t workspace_bytes() const;

 private:
  friend struct detail::CandidateData;
  std::shared_ptr<const detail::CandidateData> data_;
};

/// Narrows the candidates for each piece. The layout copies that the planner adds prefer a
/// candidate that passes, but take any rather than fail.
struct Filter {
  std::vector<std::string> keep = {};  ///< If not empty, a tag must contain one of these.
  std::vector<std::string> skip = {};  ///< A tag must contain none of these.
  std::vector<std::string> deny = {};  ///< Whole tags.
  std::vector<Note> exclude = {};
  std::vector<Note> allow = {};  ///< `drops_nan` and `saturates` are excluded unless named here.
  std::size_t workspace_limit = std::numeric_limits<std::size_t>::max();
  /// A plan made with a predicate is not cached.
  std::function<bool(const Candidate&)> predicate = {};
  int skip_first = 0;  ///< Passes over this many of those that the rest lets through.
  /// The most to list, or to build successfully, for one piece.
  int limit = std::numeric_limits<int>::max();
};

/// A range for one pass. An engine is asked for its configs only when the range gets to it.
class Candidates {
 public:
  using Next = std::function<std::optional<Candidate>()>;

  class Iterator {
   public:
    using value_type = Candidate;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(Next* next) : next_(next), current_((*next)()) {}
    const Candidate& operator*() const { return *current_; }
    const Candidate* operator->() const { return &*current_; }
    Iterator& operator++() {
      current_ = (*next_)();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !current_; }

   private:
    Next* next_;
    std::optional<Candidate> current_;
  };

  explicit Candidates(Next next) : next_(std::move(next)) {}
  Iterator begin() { return Iterator(&next_); }
  static std::default_sentinel_t end() { return {}; }

 private:
  Next next_;
};

/// Every engine's rank or refusal, for each step of the plan that would be made.
struct Explanation {
  struct Ranked {
    Candidate candidate;
    std::string rule;  ///< The condition that gave it its priority.
    bool chosen = false;
  };
  struct Step {
    Problem problem;
    bool layout_copy = false;
    std::vector<Ranked> ranking = {};
    std::vector<Refusal> refusals = {};  ///< By needs, by filters and by failed builds.
    std::optional<Race> race = {};       ///< The one that the choice went by, if any.
    bool race_is_stored = false;         ///< It was run earlier.
    int threads = 0;                     ///< That the chosen candidate runs on.
  };
  std::vector<Step> steps;
};

std::ostream& operator<<(std::ostream& stream, const Explanation& explanation);

}  // namespace keirin

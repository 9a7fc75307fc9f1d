// The candidates for one problem, best first: needs, priorities, configs and filters.
#pragma once

#include "src/select/candidate.hpp"

namespace keirin::detail {

/// Everything but the problem that a ranking depends on.
struct Selection {
  const EngineList& engines;
  const DeviceFacts& device;
  int threads;
  const Filter& filter;

  Selection with(const Filter& other) const { return {engines, device, threads, other}; }
};

bool mentions_any(const std::string& tag, const std::vector<std::string>& parts);

/// No engine is taken from a tier while one from an earlier tier can do the work in any way.
enum class Tier : std::uint8_t {
  preferred,
  fallback,
  inexact,  ///< The planner has turned an exact sum of integers into one in f32.
  reference
};

/// Why engines and candidates were left out. A piece is put to an engine in several forms, and
/// the reason worth telling is from the form that got furthest.
class Reasons {
 public:
  enum class Stage : std::uint8_t {
    device,
    aliasing,
    needs,
    configs,
    filter,
    accepted,
    passed_over
  };

  /// `need` is the position of the need that failed. Without a reason, nothing is held against it.
  void record(const std::string& name, Stage stage, std::string reason = {}, int need = 0);
  std::vector<Refusal> refusals() const;

 private:
  struct Entry {
    Refusal refusal;
    std::pair<Stage, int> progress;
  };
  std::vector<Entry> entries_;
};

class Ranking {
 public:
  struct RankedEngine {
    const std::shared_ptr<const RegisteredEngine>* source;
    const PriorityRule* rule;
    Tier tier;
  };

  /// Refusals are put into words only if `reasons` is given.
  Ranking(const Selection& selection, Question question, Reasons* reasons = nullptr);

  /// Whether every engine refused.
  bool empty() const { return engines_.empty(); }
  /// Whether this engine accepted the problem.
  bool has(const RankedEngine& engine) const {
    return std::ranges::count(engines_, engine.source, &RankedEngine::source) > 0;
  }
  /// The best engine that may have candidates left, or null.
  const RankedEngine* front() const {
    return front_ < engines_.size() ? &engines_[front_] : nullptr;
  }
  /// That engine's next candidate that passes the filter. Without one, the next engine moves up.
  std::optional<Candidate> next();
  void pass_over();  ///< The front engine.
  /// The highest priority that an engine which refused could give to another form of the problem.
  int highest_refused() const { return highest_refused_; }

 private:
  void note_refusal(const Engine& engine);
  bool accepts(const Engine& engine, const Request& request) const;
  std::vector<Config> configs_of(const Engine& engine) const;
  bool passes(const std::string& name, const std::vector<Note>& notes) const;
  bool passes(const Candidate& candidate) const;
  /// Always false.
  template <class MakeReason>
  bool refuse(const std::string& name, Reasons::Stage stage, const MakeReason& make_reason,
              int need = 0) const;

  Selection selection_;
  Question question_;
  Reasons* reasons_;
  std::vector<RankedEngine> engines_;
  int highest_refused_ = std::numeric_limits<int>::min();
  std::size_t front_ = 0;
  std::optional<std::vector<Config>> configs_;  ///< Of the front engine, once it has been asked.
  std::size_t next_config_ = 0;
};

}  // namespace keirin::detail

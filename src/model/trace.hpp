// Building a stage's graph for the inputs of one call, and deciding which of their sizes are open.
#pragma once

#include "src/model/known.hpp"

namespace keirin::detail {

/// A number that a call brings: a dimension of an input, or an element that a size depends on.
struct Source {
  int input = 0;
  bool is_element = false;
  std::int64_t position = 0;  ///< The axis, or the element's row-major position.

  /// The input has the type and the rank that it had. None if it lacks the element.
  std::optional<std::int64_t> in(std::span<const Array> inputs) const;
  auto operator<=>(const Source&) const = default;
};

/// What a graph assumes of a call's inputs.
struct Assumptions {
  struct Input {
    Type type;
    int rank;
    Layout layout;
  };

  struct Number {
    Source source;
    std::int64_t hint;
    int variable;  ///< The one that it equals, or -1 if it equals the hint.
  };

  std::vector<Input> inputs;
  std::vector<Number> numbers;
  std::vector<Source> variables;
  std::shared_ptr<Symbols> symbols = std::make_shared<Symbols>();

  /// The value of each variable, unless the inputs differ in any other way. The guards of
  /// `symbols` are still to be checked.
  std::optional<std::vector<std::int64_t>> variables_in(std::span<const Array> arrays) const;
};

/// What a stage's traces have seen. A size stays fixed until it has changed, and two share a
/// variable until they have differed. That is how a decoder's caches come to have one length.
class History {
 public:
  struct Record {
    std::int64_t first = 0;
    bool has_changed = false;
    std::uint64_t digest = 0;  ///< Of all its values. A collision would only cost another trace.
  };

  const Record& add(const Source& source, std::int64_t value);

 private:
  std::map<Source, Record> records_;
};

struct TraceData {
  TraceData(std::span<const Array> arrays, std::span<const StageInput> declared, History& history,
            const Runtime& runtime);
  TraceData(const TraceData&) = delete;
  TraceData& operator=(const TraceData&) = delete;
  ~TraceData() { assumptions.symbols->seal(); }

  static TraceData& of(const Trace& trace) { return *trace.data_; }

  Graph graph;
  std::vector<Tensor> inputs;
  std::map<std::size_t, Tensor> aliases;  ///< The input whose memory an output takes over.
  Assumptions assumptions;
  KnownValues known;

 private:
  Size size_for(const Source& source, bool is_open);

  std::span<const Array> arrays_;
  History& history_;
  /// By digest and hint: each variable, with its position.
  std::map<std::pair<std::uint64_t, std::int64_t>, std::pair<Size, int>> variables_;
};

}  // namespace keirin::detail

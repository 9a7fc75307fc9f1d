#include "engines/cpu/filter/gather_tables.hpp"

#include <limits>

namespace keirin::engines::filter {
namespace {

class TableBuilder {
 public:
  TableBuilder(const AxisFilter& filter, int lanes, GatherTables& tables)
      : filter_(filter), lanes_(lanes), tables_(tables), next_taps_(lanes) {}

  /// Makes a vector of the first few of these outputs, and returns where it ends.
  std::int64_t add_vector(Range outputs) {
    outputs.end = std::min(outputs.end, outputs.begin + lanes_);
    // A stretch of two vectors takes about half as long again as a stretch of one.
    const std::int64_t in_one = count_within(outputs, lanes_);
    const std::int64_t in_two = count_within(outputs, 2 * lanes_);
    const std::int64_t count = 3 * in_one >= 2 * in_two ? in_one : in_two;
    // If one stretch would serve under half of them, or none, they all take several together.
    if (2 * in_two >= outputs.size()) outputs.end = outputs.begin + count;

    const std::int64_t first = std::ssize(tables_.stretches);
    std::ranges::fill(next_taps_, 0);
    while (const std::optional<std::int64_t> input = first_input_left(outputs)) {
      add_stretch(outputs, *input);
    }
    const Range stretches = {first, std::ssize(tables_.stretches)};
    const auto has_tap = [](std::int32_t index) { return index >= 0; };
    const bool is_simple =
        stretches.size() == 1 &&
        std::ranges::all_of(
            std::span(tables_.indices)
                .subspan(tables_.stretches.back().taps.begin * lanes_, outputs.size()),
            has_tap);
    tables_.vectors.push_back({outputs, stretches, is_simple});
    return outputs.end;
  }

 private:
  const Taps& taps_of(std::int64_t output) const { return filter_.taps[output / tables_.channels]; }

  std::int64_t input_of(std::int64_t output, std::int64_t tap) const {
    const std::int64_t pixel = taps_of(output).first + tap * filter_.step;
    return pixel * tables_.channels + output % tables_.channels;
  }

  /// How many of the first outputs have all their taps among so many adjacent inputs.
  std::int64_t count_within(Range outputs, std::int64_t inputs) const {
    std::int64_t lowest = std::numeric_limits<std::int64_t>::max();
    std::int64_t highest = 0;
    for (std::int64_t output = outputs.begin; output < outputs.end; ++output) {
      if (taps_of(output).count == 0) continue;
      lowest = std::min(lowest, input_of(output, 0));
      highest = std::max(highest, input_of(output, taps_of(output).count - 1));
      if (highest - lowest >= inputs) return output - outputs.begin;
    }
    return outputs.size();
  }

  /// The input of an output's first tap that is in no stretch yet. Holes are passed over.
  std::optional<std::int64_t> next_input(Range outputs, std::int64_t lane) {
    const Taps& taps = taps_of(outputs.begin + lane);
    std::int64_t& tap = next_taps_[lane];
    while (tap < taps.count && filter_.weight(taps, tap) == 0) ++tap;
    if (tap == taps.count) return std::nullopt;
    return input_of(outputs.begin + lane, tap);
  }

  std::optional<std::int64_t> first_input_left(Range outputs) {
    std::optional<std::int64_t> first;
    for (std::int64_t lane = 0; lane < outputs.size(); ++lane) {
      const std::optional<std::int64_t> input = next_input(outputs, lane);
      if (input && (!first || input < first)) first = input;
    }
    return first;
  }

  void add_stretch(Range outputs, std::int64_t first_input) {
    const std::int64_t first_tap = std::ssize(tables_.indices) / lanes_;
    GatherTables::Stretch stretch = {{first_input, first_input}, {first_tap, first_tap}};
    for (std::int64_t lane = 0; lane < outputs.size(); ++lane) {
      for (std::int64_t tap = first_tap;; ++tap) {
        const std::optional<std::int64_t> input = next_input(outputs, lane);
        if (!input || *input >= first_input + 2 * lanes_) break;
        stretch.inputs.end = std::max(stretch.inputs.end, *input + 1);
        stretch.taps.end = std::max(stretch.taps.end, tap + 1);
        tables_.indices.resize(stretch.taps.end * lanes_, -1);
        tables_.weights.resize(stretch.taps.end * lanes_, 1);
        tables_.indices[tap * lanes_ + lane] = static_cast<std::int32_t>(*input - first_input);
        tables_.weights[tap * lanes_ + lane] =
            filter_.weight(taps_of(outputs.begin + lane), next_taps_[lane]++);
      }
    }
    tables_.stretches.push_back(stretch);
  }

  const AxisFilter& filter_;
  std::int64_t lanes_;
  GatherTables& tables_;
  std::vector<std::int64_t> next_taps_;  // For each lane of the vector in hand.
};

}  // namespace

GatherTables gather_tables(const FilterWork& work, std::span<const Range> pieces,
                           std::int64_t channels, int lanes) {
  const AxisFilter& filter = work.filter[width];
  GatherTables tables;
  tables.channels = channels;
  for (const Taps& taps : filter.taps) {
    const float start =
        taps.count > 0 ? neutral_of(work.fold) : static_cast<float>(work.without_taps);
    tables.starts.insert(tables.starts.end(), channels, start);
    tables.divisors.insert(tables.divisors.end(), channels, taps.divisor);
  }
  tables.starts.insert(tables.starts.end(), lanes, 0);
  tables.divisors.insert(tables.divisors.end(), lanes, 1);
  TableBuilder builder(filter, lanes, tables);
  for (const Range& piece : pieces) {
    Range left = {piece.begin * channels, piece.end * channels};
    while (left.size() > 0) left.begin = builder.add_vector(left);
  }
  return tables;
}

}  // namespace keirin::engines::filter

#include "engines/cpu/attention/scores.hpp"

namespace keirin::engines {

Scores::Scores(const Problem& problem, const Attention& attention, InstructionSet set)
    : keys(problem[Role::key].dims[2]),
      features(problem[Role::key].dims[3]),
      value_features(problem[Role::value].dims[3]),
      queries_(problem[Role::query].dims[2]),
      heads_per_batch_(problem[Role::key].dims[1]),
      scale_(static_cast<float>(attention.scale)),
      causal_(attention.causal) {
  const Dims& query = problem[Role::query].dims;
  key_heads = query[0] * heads_per_batch_;
  group_rows = key_heads == 0 ? 0 : query[1] / heads_per_batch_ * queries_;
  if (problem.has(Role::mask)) mask_.emplace(problem[Role::mask], by_position, set);
  if (problem.has(Role::key_length) && problem[Role::key_length].elements() > 1) {
    length_stride_ = problem[Role::key_length].strides[0];
  }
}

std::int64_t Scores::length(const Arguments& arguments, std::int64_t head) const {
  const auto* lengths = arguments.get<const std::int32_t>(Role::key_length);
  if (!lengths) return keys;
  return std::clamp<std::int64_t>(lengths[head / heads_per_batch_ * length_stride_], 0, keys);
}

Range Scores::visible(Range rows, Range block, std::int64_t length) const {
  std::int64_t end = length;
  if (causal_ != Causal::none) {
    const std::int64_t latest = std::min(queries_, rows.begin % queries_ + rows.size());
    end = std::min(length, causal_ == Causal::top_left ? latest : latest + length - queries_);
  }
  return {block.begin, std::clamp(end, block.begin, block.end)};
}

std::int64_t Scores::block_keys(std::int64_t floats_per_key, const DeviceFacts& device) const {
  // The packed keys and values take half of L2, and leave the rest to the queries.
  constexpr std::int64_t unit = 64;   // A whole number of panels on every target.
  constexpr std::int64_t most = 512;  // More would push a strip's scores out of L1.
  const auto fit = static_cast<std::int64_t>(device.l2_bytes / 2 / sizeof(float)) /
                   std::max<std::int64_t>(1, floats_per_key);
  return std::clamp(std::min(fit / unit * unit, round_up(keys, unit)), unit, most);
}

std::int64_t Scores::tasks(const Request& request) const {
  constexpr double multiply_adds_per_cycle = 16;
  const auto elements = static_cast<double>(key_heads * keys * (features + value_features));
  // Reading a key takes about as long as multiplying it with a tile's rows.
  return task_count(elements * (group_rows + tile_rows) / multiply_adds_per_cycle, request.threads);
}

std::int64_t Scores::row_parts(const Request& request) const {
  // Each task packs the keys and values anew, which costs about as much as ten rows.
  constexpr std::int64_t ample_rows = 384;
  const std::int64_t for_threads = ceil_div(tasks(request), std::max<std::int64_t>(1, key_heads));
  return std::max({std::int64_t{1}, ceil_div(group_rows, ample_rows),
                   std::min(for_threads, group_rows / (2 * strip_rows))});
}

Range Scores::rows(std::int64_t head, std::int64_t parts, std::int64_t part) const {
  const Range within = part_of(group_rows, parts, part, tile_rows);
  return {head * group_rows + within.begin, head * group_rows + within.end};
}

std::int64_t Scores::most_rows(std::int64_t parts) const {
  return std::min(group_rows, ceil_div(ceil_div(group_rows, tile_rows), parts) * tile_rows);
}

}  // namespace keirin::engines

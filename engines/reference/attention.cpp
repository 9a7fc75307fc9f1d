// Attention and its gradients, a row of an output at a time.
#include "engines/reference/definitions.hpp"

namespace keirin::engines::definitions {
namespace {

// The axes of every tensor here. The last is the head size, or the keys for the mask.
constexpr int head_axis = 1;
constexpr int sequence_axis = 2;
constexpr int last_axis = 3;

using Row = std::vector<Expected>;

Expected dot(const std::vector<double>& a, const std::vector<double>& b) {
  Sum sum;
  sum.add_products(a.data(), b.data(), std::ssize(a));
  return sum.total();
}

/// A weighted sum of rows.
class RowSum {
 public:
  explicit RowSum(std::int64_t size) : sums_(size) {}

  void add(const Expected& weight, const std::vector<double>& row) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      sums_[column].add({weight.value * row[column], weight.tolerance * std::abs(row[column])});
    }
  }

  Row total() const {
    Row row;
    for (const Sum& sum : sums_) row.push_back(sum.total());
    return row;
  }

 private:
  std::vector<Sum> sums_;
};

/// Which keys each query sees, and their scores. Queries and keys are given by their rows' indices.
class Scores {
 public:
  Scores(const Attention& attention, const Inputs& inputs)
      : queries(rows_along({inputs(Role::query)}, last_axis)),
        keys(rows_along({inputs(Role::key)}, last_axis)),
        values(rows_along({inputs(Role::value)}, last_axis)),
        attention_(attention),
        query_dims_(inputs.problem[Role::query].dims),
        key_dims_(inputs.problem[Role::key].dims),
        mask_(inputs(Role::mask)),
        has_boolean_mask_(mask_.present() && inputs.problem[Role::mask].type == boolean),
        key_length_(inputs(Role::key_length, key_dims_[sequence_axis])) {}

  /// Calls `visit(key)` for each key that the query sees.
  void for_each_key(const Dims& query, const auto& visit) const {
    const std::int64_t head = query[head_axis] / heads_per_key();
    const std::int64_t count = visible_keys(query);
    for (std::int64_t key = 0; key < count; ++key) visit(Dims{query[0], head, key, 0});
  }

  /// Calls `visit(query)` for each query that sees the key.
  void for_each_query(const Dims& key, const auto& visit) const {
    const std::int64_t head = key[head_axis] * heads_per_key();
    const Box sharing{{key[0], head, 0, 0},
                      {key[0] + 1, head + heads_per_key(), query_dims_[sequence_axis], 1}};
    sharing.for_each([&](const Dims& query) {
      if (key[sequence_axis] < visible_keys(query)) visit(query);
    });
  }

  Expected operator()(const Dims& query, const Dims& key) const {
    const Expected mask{mask_at(query, key)};
    if (mask.value <= hiding_mask) return mask;
    return dot(queries(query), keys(key)) * Expected{attention_.scale} + mask;
  }

  /// Whether the mask keeps the key from the query, whose largest score or log_sum_exp is `peak`.
  /// A query from which finite entries hide every key has nothing else to weigh.
  bool hides(const Dims& query, const Dims& key, double peak) const {
    const double mask = mask_at(query, key);
    return mask == -infinity || (mask <= hiding_mask && !(peak <= hiding_mask));
  }

  UndefinedSoftmax undefined() const { return attention_.undefined; }

  Rows queries;
  Rows keys;
  Rows values;

 private:
  double mask_at(const Dims& query, const Dims& key) const {
    const double entry = mask_(with(query, last_axis, key[sequence_axis]));
    return has_boolean_mask_ ? (entry != 0 ? 0 : -infinity) : entry;
  }

  std::int64_t heads_per_key() const { return query_dims_[head_axis] / key_dims_[head_axis]; }

  std::int64_t visible_keys(const Dims& query) const {
    const auto valid = std::clamp<std::int64_t>(key_length_(query), 0, key_dims_[sequence_axis]);
    const std::int64_t position = query[sequence_axis];
    if (attention_.causal == Causal::top_left) return std::min(valid, position + 1);
    if (attention_.causal == Causal::none) return valid;
    return valid - (query_dims_[sequence_axis] - 1 - position);
  }

  Attention attention_;
  Dims query_dims_;
  Dims key_dims_;
  Stored mask_;
  bool has_boolean_mask_;
  Stored key_length_;
};

/// A query's output, followed by its log_sum_exp.
Row attend(const Scores& scores, const Dims& query, std::int64_t size) {
  Row own;
  Expected maximum{-infinity};
  scores.for_each_key(query, [&](const Dims& key) {
    own.push_back(scores(query, key));
    maximum.value = greater(maximum.value, own.back().value);
  });
  const bool is_unseen = maximum.value == -infinity;
  if (is_unseen && scores.undefined() != UndefinedSoftmax::zero) {
    Row row(size, {scores.undefined() == UndefinedSoftmax::nan ? std::nan("") : 0});
    row.push_back(maximum);
    return row;
  }
  const bool is_zeroed =
      !std::isfinite(maximum.value) && scores.undefined() == UndefinedSoftmax::zero;
  Sum weights;
  RowSum weighted(size);
  scores.for_each_key(query, [&](const Dims& key) {
    if (scores.hides(query, key, maximum.value)) return;
    const Expected weight = exp(own[key[sequence_axis]] - maximum);
    weights.add(weight);
    weighted.add(is_zeroed ? Expected{} : weight, scores.values(key));
  });
  Row row = weighted.total();
  for (Expected& element : row) element = is_zeroed ? element : element / weights.total();
  row.push_back(is_unseen ? maximum : maximum + log(weights.total()));
  return row;
}

/// The gradients, from the forward pass's result and log_sum_exp as they are given.
class Gradients {
 public:
  Gradients(const Attention& attention, const Inputs& inputs)
      : scores_(attention, inputs),
        scale_{attention.scale},
        y_(rows_along({inputs(Role::y)}, last_axis)),
        dy_(rows_along({inputs(Role::dy)}, last_axis)),
        log_sum_exp_(inputs(Role::log_sum_exp)) {}

  Row operator()(Role output, const Dims& own, std::int64_t size) const {
    RowSum sum(size);
    const auto add = [&](const Dims& query, const Dims& key) {
      if (scores_.hides(query, key, log_sum_exp_(query))) return;
      if (output == Role::dvalue) return sum.add(probability(query, key), dy_(query));
      sum.add(of_product(query, key),
              output == Role::dkey ? scores_.queries(query) : scores_.keys(key));
    };
    if (output == Role::result) {
      scores_.for_each_key(own, [&](const Dims& key) { add(own, key); });
    } else {
      scores_.for_each_query(own, [&](const Dims& query) { add(query, own); });
    }
    return sum.total();
  }

 private:
  Expected probability(const Dims& query, const Dims& key) const {
    const double log_sum_exp = log_sum_exp_(query);
    return log_sum_exp == -infinity ? Expected{} : exp(scores_(query, key) - rounded(log_sum_exp));
  }

  /// The gradient with respect to the dot product of a query and a key.
  Expected of_product(const Dims& query, const Dims& key) const {
    const Expected excess = dot(dy_(query), scores_.values(key)) - dot(dy_(query), y_(query));
    return probability(query, key) * excess * scale_;
  }

  Scores scores_;
  Expected scale_;
  Rows y_;
  Rows dy_;
  Stored log_sum_exp_;
};

}  // namespace

Element define(const Attention& attention, const Inputs& inputs, Role output) {
  const Dims& dims = inputs.problem[Role::result].dims;
  const Memo<Row> rows(with(dims, last_axis, 1),
                       [=, scores = Scores(attention, inputs)](const Dims& query) {
                         return attend(scores, query, dims[last_axis]);
                       });
  if (output == Role::log_sum_exp) return [=](const Dims& index) { return rows(index).back(); };
  return [=](const Dims& index) { return rows(index)[index[last_axis]]; };
}

Element define(const AttentionGradient& gradient, const Inputs& inputs, Role output) {
  const Dims& dims = inputs.problem[output].dims;
  const Memo<Row> rows(with(dims, last_axis, 1),
                       [=, gradients = Gradients(gradient.forward, inputs)](const Dims& own) {
                         return gradients(output, own, dims[last_axis]);
                       });
  return [=](const Dims& index) { return rows(index)[index[last_axis]]; };
}

}  // namespace keirin::engines::definitions

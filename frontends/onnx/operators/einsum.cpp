// Einsum, as matrix products from left to right.
#include <cctype>

#include "frontends/onnx/call.hpp"

namespace keirin::detail::onnx {
namespace {

/// A tensor with a label for each axis. Digits stand for the axes of an ellipsis.
struct Term {
  Tensor x;
  std::string labels;
};

bool has(std::string_view labels, char label) { return labels.find(label) != labels.npos; }

std::string those(std::string labels, const std::function<bool(char)>& is_kept) {
  std::erase_if(labels, std::not_fn(is_kept));
  return labels;
}

bool is_letter(char label) { return std::isalpha(static_cast<unsigned char>(label)) != 0; }

/// The labels of each operand, and then of the result.
std::vector<std::string> spelt_out(std::string_view equation, const std::vector<Tensor>& operands) {
  const std::string text = those(std::string(equation), [](char it) { return it != ' '; });
  const std::size_t arrow = text.find("->");
  const std::string left = text.substr(0, arrow);
  std::vector<std::string> terms(1);
  for (const char label : left) {
    if (label == ',') {
      terms.emplace_back();
    } else {
      terms.back() += label;
    }
  }
  const auto check = [&](bool holds) {
    if (!holds) fail("\"{}\" does not fit the ranks of its {} operands", equation, operands.size());
  };
  const auto expand = [&](std::string& term, int hidden) {
    const std::size_t ellipsis = term.find("...");
    check(hidden >= 0 &&
          term.size() == those(term, is_letter).size() + (ellipsis == term.npos ? 0 : 3));
    if (ellipsis != term.npos)
      term.replace(ellipsis, 3, std::string("01234567").substr(max_rank - hidden));
  };
  check(terms.size() == operands.size());
  int most_hidden = 0;
  for (std::size_t index = 0; index < terms.size(); ++index) {
    const int rank = operands[index].rank();
    const int hidden = rank - static_cast<int>(those(terms[index], is_letter).size());
    expand(terms[index], hidden);
    check(std::ssize(terms[index]) == rank);
    most_hidden = std::max(most_hidden, hidden);
  }
  std::string result = "...";
  for (char label = 'A'; label <= 'z'; ++label) {
    if (is_letter(label) && std::ranges::count(left, label) == 1) result += label;
  }
  expand(terms.emplace_back(arrow == text.npos ? result : text.substr(arrow + 2)), most_hidden);
  return terms;
}

/// Makes each label appear once.
Term diagonal(const Call& call, const Tensor& x, const std::string& labels) {
  std::string distinct;
  for (const char label : labels) {
    if (!has(distinct, label)) distinct += label;
  }
  if (distinct == labels) return {x, labels};
  const Shape shape = x.shape();
  Tensor positions = call.scalar(s64, 0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (shape[axis] != shape[static_cast<int>(labels.find(labels[axis]))]) {
      fail("the axes of {} with the label {} differ in size", to_string(shape), labels[axis]);
    }
    const Tensor own =
        along(call.positions(shape[axis]), static_cast<int>(distinct.find(labels[axis])),
              static_cast<int>(distinct.size()));
    positions = positions * call.scalar_of(shape[axis]) + own;
  }
  return {gather(reshape(x, {shape.product()}), positions, 0), distinct};
}

/// Sums over the labels that are not wanted, and puts the others in order.
Tensor arranged(const Term& term, const std::string& wanted) {
  Dims order;
  for (const char label : wanted) {
    if (!has(term.labels, label)) fail("no operand has the label {}", label);
    order.push_back(static_cast<int>(term.labels.find(label)));
  }
  Dims summed;
  for (int axis = 0; axis < term.x.rank(); ++axis) {
    if (has(wanted, term.labels[axis])) continue;
    summed.push_back(axis);
    order.push_back(axis);
  }
  const Tensor y =
      transpose(summed.empty() ? term.x : reduce(term.x, {ReduceMode::sum, summed}), order);
  return reshape(y, part_of(y.shape(), 0, static_cast<int>(wanted.size())));
}

Term contracted(const Term& left, const Term& right, const std::string& wanted) {
  const auto labels = [&](const Term& own, const Term& other, bool is_shared, bool is_wanted) {
    return those(own.labels, [&](char it) {
      return has(other.labels, it) == is_shared && has(wanted, it) == is_wanted;
    });
  };
  const std::string batch = labels(left, right, true, true);
  const std::string inner = labels(left, right, true, false);
  const std::string rows = labels(left, right, false, true);
  const std::string columns = labels(right, left, false, true);
  Tensor a = arranged(left, batch + rows + inner);
  Tensor b = arranged(right, batch + inner + columns);
  const int lead = static_cast<int>(batch.size());
  const int after_rows = lead + static_cast<int>(rows.size());
  const int after_inner = lead + static_cast<int>(inner.size());
  const Shape a_batch = part_of(a.shape(), 0, lead);
  const Shape b_batch = part_of(b.shape(), 0, lead);
  const Shape row_shape = part_of(a.shape(), lead, after_rows);
  const Shape column_shape = b.shape().from(after_inner);
  const Shape summed =
      common_shape(a.shape().from(after_rows), part_of(b.shape(), lead, after_inner));
  a = broadcast(a, joined({a_batch, row_shape, summed}));
  b = broadcast(b, joined({b_batch, summed, column_shape}));
  const Tensor y =
      matmul(reshape(a, joined({a_batch, {row_shape.product(), summed.product()}})),
             reshape(b, joined({b_batch, {summed.product(), column_shape.product()}})));
  return {reshape(y, joined({part_of(y.shape(), 0, lead), row_shape, column_shape})),
          batch + rows + columns};
}

Results einsum(const Call& call) {
  const std::vector<Tensor> operands = call.rest("x");
  const std::vector<std::string> terms = spelt_out(call.node.word("equation"), operands);
  std::map<char, std::size_t> last_uses;
  for (std::size_t index = 0; index < terms.size(); ++index) {
    for (const char label : terms[index]) last_uses[label] = index;
  }
  // Whatever one step hands to the next could overflow a 16-bit float.
  const auto is_summed_alone = [&](const auto& use) {
    return std::ranges::count_if(terms, [&](const auto& it) { return has(it, use.first); }) == 1;
  };
  const bool has_steps = operands.size() > 2 ||
                         (operands.size() == 2 && std::ranges::any_of(last_uses, is_summed_alone));
  const auto term = [&](std::size_t index) {
    return diagonal(call, has_steps ? widened(operands[index]) : operands[index], terms[index]);
  };
  Term y = term(0);
  for (std::size_t index = 1; index < operands.size(); ++index) {
    const Term next = term(index);
    const auto is_wanted = [&](char label) { return last_uses[label] > index; };
    y = contracted(y, next, those(y.labels + next.labels, is_wanted));
  }
  return stored(arranged(y, terms.back()), operands[0].type());
}

}  // namespace

std::vector<Operator> einsum_operators() { return {{"Einsum", einsum, "x...", "equation"}}; }

}  // namespace keirin::detail::onnx

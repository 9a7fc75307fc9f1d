// The reference engine: every problem, computed element by element from its definition, in double.
// It is what other engines are checked against. Unlike them it allocates when it runs.
#include <cstring>
#include <keirin/engine.hpp>

#include "engines/reference/definitions.hpp"

namespace keirin::engines {
namespace definitions {
namespace {

/// Enough to outweigh a hand-over to another thread even when an element is one addition.
constexpr std::int64_t elements_per_task = 256;
constexpr int fallback_priority = -100;

Element define_output(const Inputs& inputs, Role role) {
  Element element = role == Role::result ? define_in_integers(inputs) : nullptr;
  if (!element) {
    element = std::visit([&](const auto& operation) { return define(operation, inputs, role); },
                         inputs.problem.operation);
  }
  return role == Role::result ? with_epilogue(std::move(element), inputs) : element;
}

/// Calls `keep(i, element)` with the element at `position_of(i)`, for each i below `count`.
void compute(const Problem& problem, const Context& context, int slot, std::int64_t count,
             const auto& position_of, const auto& keep) {
  if (count == 0) return;
  const Operand& output = problem.operands[slot];
  const Element element = define_output({problem, context.arguments.buffers}, output.role);
  const Box box = whole_of(output.spec.dims);
  std::atomic<bool> out_of_memory = false;
  context.parallel_for((count - 1) / elements_per_task + 1, [&](std::int64_t task, int /*worker*/) {
    try {
      const std::int64_t first = task * elements_per_task;
      Dims index;
      for (std::int64_t i = first; i < std::min(count, first + elements_per_task); ++i) {
        const bool follows = i > first && position_of(i) == position_of(i - 1) + 1;
        if (!follows || !box.advance(index)) index = index_at(position_of(i), box.end);
        keep(i, element(index));
      }
    } catch (const std::bad_alloc&) {
      out_of_memory = true;  // A loop's body must not throw.
    }
  });
  if (out_of_memory) {
    throw Error(ErrorCode::out_of_memory, "reference: no room to widen the inputs");
  }
}

std::vector<Expected> evaluate(const Problem& problem, const Context& context, int slot,
                               std::span<const std::int64_t> positions) {
  std::vector<Expected> elements(positions.size());
  compute(
      problem, context, slot, std::ssize(positions), [&](std::int64_t i) { return positions[i]; },
      [&](std::int64_t i, Expected element) {
        if (std::isnan(element.tolerance)) element.tolerance = infinity;
        elements[i] = element;
      });
  return elements;
}

/// Whether the problem only moves whole bytes. Those must not pass through double, which would
/// change a NaN's payload.
bool is_copy(const Problem& problem) {
  if (problem.kind() != OpKind::pointwise || !problem.epilogue.empty()) return false;
  const Type type = problem[Role::x].type;
  return problem.operands.size() == 2 && type == problem[Role::result].type && bits_of(type) >= 8;
}

void copy(const Problem& problem, const Arguments& arguments) {
  const TensorSpec& x = problem[Role::x];
  const TensorSpec& result = problem[Role::result];
  const auto* from = arguments.get<const std::byte>(Role::x);
  auto* to = arguments.get<std::byte>(Role::result);
  const int bytes = bits_of(x.type) / 8;
  whole_of(x.dims).for_each([&](const Dims& index) {
    std::memmove(to + offset_at(index, result) * bytes, from + offset_at(index, x) * bytes, bytes);
  });
}

/// Computes every output before it stores any, so any input may be the result's buffer.
void run(const Problem& problem, const Context& context) {
  if (is_copy(problem)) return copy(problem, context.arguments);
  // Each element is in its output's type, in the first bytes of a word of its own.
  std::vector<std::vector<std::int64_t>> outputs(problem.operands.size());
  for (int slot = 0; slot < std::ssize(outputs); ++slot) {
    if (problem.operands[slot].access != Access::written) continue;
    const Type type = problem.operands[slot].spec.type;
    std::vector<std::int64_t>& words = outputs[slot];
    words.resize(problem.operands[slot].spec.elements());
    compute(problem, context, slot, std::ssize(words), std::identity(),
            [&](std::int64_t i, const Number& element) {
              const bool fits =
                  type == s64 ? !element.is_beyond_s64() : type == u64 && element.value >= 0;
              if (fits && element.integer) {
                words[i] = *element.integer;
              } else {
                write_element(type, &words[i], 0, element.value);
              }
            });
  }
  for (int slot = 0; slot < std::ssize(outputs); ++slot) {
    if (outputs[slot].empty()) continue;
    const TensorSpec& spec = problem.operands[slot].spec;
    auto* const output = static_cast<std::byte*>(context.arguments.buffers[slot]);
    const int bytes = bits_of(spec.type) / 8;
    const std::int64_t* word = outputs[slot].data();
    whole_of(spec.dims).for_each([&](const Dims& index) {
      const std::int64_t offset = offset_at(index, spec);
      std::memcpy(output + offset * bytes, word, bytes);
      if (bytes == 0) write_element(spec.type, output, offset, read_element(spec.type, word, 0));
      ++word;
    });
  }
}

template <class Enum>
std::vector<Enum> all_up_to(Enum last) {
  std::vector<Enum> values;
  for (int value = 0; value <= static_cast<int>(last); ++value) values.push_back(Enum(value));
  return values;
}

}  // namespace
}  // namespace definitions

Engine reference() {
  using namespace definitions;
  return {
      .name = "reference",
      .ops = all_up_to(static_cast<OpKind>(std::variant_size_v<Operation> - 1)),
      .notes = {Note::reference},
      .in_place = all_up_to(Role::extra),
      .typed_steps = true,
      .priority = {{.priority = fallback_priority}},
      .build =
          [](const Request& request, const Config& /*config*/) {
            return Kernel{
                [problem = request.problem](const Context& context) { run(problem, context); }};
          },
      .evaluate = evaluate,
  };
}

}  // namespace keirin::engines

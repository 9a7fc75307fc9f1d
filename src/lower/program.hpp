// A graph with its layouts settled: problems in order, and the buffers that they read and write.
#pragma once

#include <keirin/problem.hpp>

#include "src/graph/strides.hpp"

namespace keirin::detail {

enum class Storage : std::uint8_t {
  input,
  output,
  constant,
  sizes,         ///< `Program::sizes`, which each plan evaluates.
  folded,        ///< Computed from constants alone, before the first run.
  intermediate,  ///< In the workspace.
};

struct Buffer {
  Storage storage = Storage::intermediate;
  Size bytes = 0;
  int tensor = -1;  ///< Of the graph, for an input, an output or a constant.

  bool is_constant() const { return storage == Storage::constant || storage == Storage::folded; }
};

/// Where a tensor's first element lies.
struct Place {
  int buffer = -1;
  Size offset = 0;  ///< In bytes.

  bool operator==(const Place&) const = default;
};

struct View {
  Place place = {};
  SizedSpec spec = {};
};

enum class Origin : std::uint8_t {
  piece,        ///< The graph asked for it.
  layout_copy,  ///< The planner added it.
  split,        ///< Work that an alternative took out of another step.
};

/// A problem, with a place for each operand. They are in this order: inputs, outputs, extras.
struct Step {
  Problem problem = {};          ///< At the hints, where sizes are symbolic.
  std::vector<View> views = {};  ///< One for each operand.
  Origin origin = Origin::piece;

  int slots() const { return static_cast<int>(views.size()); }
};

/// What a kernel is chosen for: a step without its places.
struct Task {
  Problem problem = {};
  Origin origin = Origin::piece;
  bool is_folded = false;

  /// Whether callers see it among the pieces, and their filter binds it.
  bool is_piece() const { return origin == Origin::piece && !is_folded; }
};

/// Normalises the strides, so that equal problems compare equal.
void set_spec(Problem& problem, int slot, const TensorSpec& spec);
std::size_t host_bytes_of(const Problem& problem);
/// Every engine takes these broadcast, so a copy leaves them so.
inline bool stays_broadcast(Role role) { return role == Role::extra || role == Role::mask; }
/// Whether all its outputs are empty, so that no kernel is run for it.
bool writes_nothing(const Problem& problem);

/// An input or an output of the graph.
struct Port {
  int buffer = -1;
  SizedSpec spec = {};
  int alias = -1;  ///< The port of the input whose memory this output may share.
};

struct Program {
  std::vector<Buffer> buffers = {};
  std::vector<Step> steps = {};
  std::vector<Port> ports = {};
  std::vector<Size> sizes = {};
  Numerics numerics = {};
  int default_alignment = 0;

  int add_buffer(const Buffer& buffer);
  /// A new buffer that holds one tensor of the planner's own.
  View add_temporary(Type type, const Shape& dims, const Layout& layout, bool folded);

  Step new_step(const Operation& operation, Origin origin) const;
  /// These two append an operand, and return its slot.
  int read(Step& step, Role role, const View& view) const;
  static int write(Step& step, Role role, const View& view);
  Step copy(const View& from, const View& to, Origin origin = Origin::layout_copy) const;

  /// Whether it shows the same elements in every plan.
  bool is_constant(const View& view) const {
    return buffers[view.place.buffer].is_constant() && view.place.offset.is_fixed() &&
           view.spec.is_fixed();
  }
  bool is_folded(const Step& step) const;
};

}  // namespace keirin::detail

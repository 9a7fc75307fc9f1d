// A program in the form from which plans are made, for any sizes that meet its guards.
//
// A network repeats its layers, so its steps have few distinct problems: the 61 steps of MiniLM
// have about ten. An outline lists each of those once, as a form, and reduces a step to the number
// of its form and the places of its operands. New sizes then need one choice of kernel for each
// form, and one pass over two short arrays.
#pragma once

#include "src/lower/program.hpp"

namespace keirin::detail {

/// A problem whose sizes may be symbolic.
struct StepForm {
  Task task;                          ///< At the hints.
  std::vector<SizedSpec> specs = {};  ///< Of the operands, unless they are all fixed.
  int piece = 0;                      ///< How many pieces come before its first step.

  bool is_fixed() const { return specs.empty(); }
  Task at(const SizeValues& values) const;
};

struct Outline {
  struct Step {
    int form;
    int first_place;  ///< It has one for each operand.
  };

  std::vector<StepForm> forms;
  std::vector<Step> steps;
  std::vector<Place> places;
  std::vector<Buffer> buffers;
  std::vector<Port> ports;
  std::vector<Size> sizes;
  int pieces = 0;

  std::size_t host_bytes() const;
};

/// Whether equal pieces have one form. They cannot where a caller's choice may differ between them.
enum class Pieces : std::uint8_t { shared, apart };

Outline outline_of(Program program, Pieces pieces);

}  // namespace keirin::detail

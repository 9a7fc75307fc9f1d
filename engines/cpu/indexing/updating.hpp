// What the engines share whose result is x with some of its elements updated.
#pragma once

#include "engines/cpu/indexing/indices.hpp"

namespace keirin::engines {

/// Copies one tensor to another of its dimensions, in any types and layouts.
class Copy {
 public:
  Copy(const Request& request, const TensorSpec& from, const TensorSpec& to);
  /// From x to the result.
  explicit Copy(const Request& request)
      : Copy(request, request.problem[Role::x], request.problem[Role::result]) {}

  /// It does nothing if the two are one buffer.
  void operator()(Context context, void* from, void* to) const;
  void operator()(const Context& context) const {
    (*this)(context, context.arguments.get(Role::x), context.arguments.get(Role::result));
  }

 private:
  Kernel transfer_;
};

/// No epilogue, whole bytes, and a result of the anchor type or, if `may_keep_type`, of x's. An
/// epilogue would have to visit the elements that stay as they are, so it gains little by fusing.
std::vector<Need> plain_result(bool may_keep_type);

/// A scatter's updates as a matrix, whose columns are the result's innermost axes but the indexed
/// one.
GridAxes axes_of_rows(const Addressing& addressing);
/// Those rows are long, adjacent in the result, and have one entry of the indices each.
Need long_rows();

/// The function by which a scatter takes an update into a total, unless it replaces that.
Function combining_function(const Problem& problem);

}  // namespace keirin::engines

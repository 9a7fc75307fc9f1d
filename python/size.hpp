// Python's sizes: an int where one is fixed, and otherwise a Size that knows its trace.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <keirin/stage.hpp>

namespace bindings {

/// Python's Trace, which may be kept after its tracer has returned, and then only raises.
class TraceHandle {
 public:
  /// Makes a trace this thread's current one, for as long as it lives.
  class Scope;
  /// Of the innermost tracer that runs on this thread, if any.
  static TraceHandle current();

  bool is_current() const;
  /// Refuses unless it is the current one. `subject` is what was used, such as "a Trace".
  keirin::Trace& get(const char* subject = "a Trace") const;

  /// Its symbolic sizes stay valid for as long as the current trace, even if it is of another.
  static keirin::Shape shape_of(const keirin::Tensor& tensor);

 private:
  struct State {
    keirin::Trace* trace = nullptr;  ///< Null once the tracer has returned.
    std::vector<keirin::Tensor> owners_of_sizes = {};
  };
  std::shared_ptr<State> state_;
};

class TraceHandle::Scope {
 public:
  explicit Scope(keirin::Trace& trace);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  TraceHandle own_;
  TraceHandle outer_;
};

struct SymbolicSize {
  keirin::Size size;
  TraceHandle trace;

  /// Refuses unless its trace is the current one.
  keirin::Size get() const;
};

using PythonSize = std::variant<SymbolicSize, std::int64_t>;

PythonSize to_python(keirin::Size size);
keirin::Size from_python(const PythonSize& size);
std::vector<keirin::Size> from_python(const std::vector<PythonSize>& sizes);

}  // namespace bindings

template <>
struct nanobind::detail::type_caster<keirin::Size> {
  using Value = keirin::Size;
  using Either = make_caster<bindings::PythonSize>;
  template <class>
  using Cast = Value;
  static constexpr auto Name = Either::Name;  // NOLINT(readability-identifier-naming)

  /// Containers ask this, and must get no exception from the conversion.
  template <class>
  bool can_cast() const {
    const auto* const symbolic = std::get_if<bindings::SymbolicSize>(&given);
    return symbolic == nullptr || symbolic->trace.is_current();
  }

  bool from_python(handle source, std::uint32_t flags, cleanup_list* cleanup) noexcept {
    Either either;
    if (!either.from_python(source, flags, cleanup)) return false;
    given = static_cast<bindings::PythonSize&>(either);
    return true;
  }

  static handle from_cpp(Value size, rv_policy /*policy*/, cleanup_list* cleanup) {
    return Either::from_cpp(bindings::to_python(size), rv_policy::move, cleanup);
  }

  explicit operator Value() const { return bindings::from_python(given); }

  bindings::PythonSize given;
};

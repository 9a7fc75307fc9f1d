// What the files of this folder share. They bind the functions of <keirin/functions.hpp>, with the
// fields of their options as keyword arguments.
#pragma once

#include "python/bindings.hpp"

namespace bindings {

/// A constant of this type has `bind` called when the module is loaded, once `Tensor` and `Graph`
/// are bound. It must bind an enumeration before it uses one of its values as a default.
struct Operations {
  using Bind = void (*)(nb::module_&);
  explicit Operations(Bind bind) { all().push_back(bind); }

  static std::vector<Bind>& all() {
    static std::vector<Bind> binds;
    return binds;
  }
};

/// The fields of an options struct: their types, in its order, and their names and defaults.
template <class Options, class... Fields>
struct Keywords {
  /// Binds `function`, which takes `Leading...` and then the options. `leading` names the former.
  template <class... Leading, class... Names>
  static void bind(nb::module_& module, const char* name, auto function, const char* doc,
                   const auto& fields, const Names&... leading) {
    const auto flattened = [function](const Leading&... arguments, const Fields&... values) {
      return function(arguments..., Options{values...});
    };
    std::apply([&](const auto&... each) { module.def(name, flattened, leading..., each..., doc); },
               fields);
  }
};

inline auto dims_field(const char* name) { return nb::arg(name) = Dims{}; }
inline auto optional_field(const char* name) { return nb::arg(name) = nb::none(); }

}  // namespace bindings

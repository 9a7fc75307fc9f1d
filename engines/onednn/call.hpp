// A created primitive, and where each of its arguments lies in a run.
#pragma once

#include <keirin/engine.hpp>
#include <mutex>

#include "engines/onednn/handles.hpp"

namespace keirin::onednn {

struct Argument {
  enum class Place : std::uint8_t { operand, packed, workspace, own };

  int name = DNNL_ARG_UNDEF;
  Descriptor descriptor = {};
  Place place = Place::operand;
  std::size_t position =
      0;  ///< The operand's slot, or an offset into the packing or the workspace.
};

class Call {
 public:
  Call(const Implementation& implementation, std::vector<Argument> arguments);
  /// A copy between two layouts.
  static std::shared_ptr<const Call> reorder(Argument from, Argument to);

  void run(const Context& context) const;

 private:
  /// oneDNN takes buffers inside mutable objects, so runs that overlap each need their own.
  struct Bindings {
    explicit Bindings(const std::vector<Argument>& arguments);

    std::shared_ptr<dnnl_stream> stream;
    std::vector<std::shared_ptr<dnnl_memory>> memories;
    std::vector<dnnl_exec_arg_t> list;
  };

  void run_with(const Bindings& bindings, const Context& context) const;

  std::shared_ptr<dnnl_primitive> primitive_;
  std::vector<Argument> arguments_;
  Bindings ready_;
  mutable std::mutex ready_in_use_;
};

}  // namespace keirin::onednn

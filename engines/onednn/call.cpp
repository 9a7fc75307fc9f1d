#include "engines/onednn/call.hpp"

namespace keirin::onednn {
namespace {

void* buffer_of(const Argument& argument, const Context& context) {
  if (argument.place == Argument::Place::packed) {
    return static_cast<std::byte*>(context.packed) + argument.position;
  }
  if (argument.place == Argument::Place::workspace) return context.workspace + argument.position;
  return context.arguments.buffers[argument.position];
}

}  // namespace

Call::Bindings::Bindings(const std::vector<Argument>& arguments) {
  dnnl_stream_t made = nullptr;
  KEIRIN_DNNL(dnnl_stream_create(&made, cpu_engine(), dnnl_stream_default_flags));
  stream.reset(made, dnnl_stream_destroy);
  for (const Argument& argument : arguments) {
    void* buffer = argument.place == Argument::Place::own ? DNNL_MEMORY_ALLOCATE : DNNL_MEMORY_NONE;
    dnnl_memory_t memory = nullptr;
    KEIRIN_DNNL(dnnl_memory_create(&memory, argument.descriptor.get(), cpu_engine(), buffer));
    memories.emplace_back(memory, dnnl_memory_destroy);
    list.push_back({argument.name, memory});
  }
}

Call::Call(const Implementation& implementation, std::vector<Argument> arguments)
    : arguments_(std::move(arguments)), ready_(arguments_) {
  dnnl_primitive_t made = nullptr;
  KEIRIN_DNNL(dnnl_primitive_create(&made, implementation.get()));
  primitive_.reset(made, dnnl_primitive_destroy);
}

std::shared_ptr<const Call> Call::reorder(Argument from, Argument to) {
  dnnl_primitive_desc_t made = nullptr;
  KEIRIN_DNNL(dnnl_reorder_primitive_desc_create(&made, from.descriptor.get(), cpu_engine(),
                                                 to.descriptor.get(), cpu_engine(),
                                                 new_attributes().get()));
  const Implementation implementation(made, dnnl_primitive_desc_destroy);
  from.name = DNNL_ARG_FROM;
  to.name = DNNL_ARG_TO;
  // Packing has no workspace, so a reorder keeps its own scratchpad.
  const Argument scratchpad = {DNNL_ARG_SCRATCHPAD,
                               descriptor_of(implementation, DNNL_ARG_SCRATCHPAD),
                               Argument::Place::own};
  return std::make_shared<Call>(implementation, std::vector{from, to, scratchpad});
}

void Call::run(const Context& context) const {
  const std::unique_lock lock(ready_in_use_, std::try_to_lock);
  if (lock) return run_with(ready_, context);
  run_with(Bindings(arguments_), context);
}

void Call::run_with(const Bindings& bindings, const Context& context) const {
  for (std::size_t index = 0; index < arguments_.size(); ++index) {
    if (arguments_[index].place == Argument::Place::own) continue;
    KEIRIN_DNNL(dnnl_memory_set_data_handle(bindings.list[index].memory,
                                            buffer_of(arguments_[index], context)));
  }
  // With OpenMP the work is done when this returns.
  KEIRIN_DNNL(dnnl_primitive_execute(primitive_.get(), bindings.stream.get(),
                                     static_cast<int>(bindings.list.size()), bindings.list.data()));
}

}  // namespace keirin::onednn

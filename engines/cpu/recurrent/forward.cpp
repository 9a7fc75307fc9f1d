// The engine of recurrent layers. recurrence.hpp has the method.
#include <keirin/needs.hpp>

#include "engines/cpu/recurrent/recurrence.hpp"

namespace keirin::engines {
namespace {

class Forward {
 public:
  Forward(const Request& request, Scratch& workspace, Scratch& packing)
      : recurrence_(request, workspace, packing),
        hidden_(rows_of(request, Role::hidden)),
        cell_(rows_of(request, Role::cell)) {}

  void pack(const Context& context) const { recurrence_.pack(context); }

  void run(const Context& context) const {
    recurrence_.run(context, recurrence_.shares_for(context.threads));
    for (std::int64_t direction = 0; direction < recurrence_.layer.directions; ++direction) {
      const std::int64_t last = recurrence_.state_row(direction, recurrence_.layer.steps);
      recurrence_.store_state(context, hidden_, direction, recurrence_.hidden.at(context, last));
      recurrence_.store_state(context, cell_, direction, recurrence_.second.at(context, last));
    }
  }

 private:
  Recurrence recurrence_;
  std::optional<SlotGrid> hidden_;
  std::optional<SlotGrid> cell_;
};

}  // namespace

Engine cpu_recurrent() {
  return with_pass<Forward>({.name = "cpu.recurrent",
                             .ops = {OpKind::recurrent},
                             .in_place = {Role::extra},
                             .needs = {needs::single_precision()},
                             .priority = {{.priority = 50}}});
}

}  // namespace keirin::engines

// The logical processors that this process may run on, which may be more than the calling thread's.
#pragma once

#include <thread>
#include <vector>

namespace keirin::engines {

/// The system's numbers for them.
std::vector<int> processors_in_affinity();

/// Lets a new thread run on all of them. It would inherit those of the thread that started it.
void unbind(std::thread& thread);

}  // namespace keirin::engines

// The library's own thread pool.
#pragma once

#include <keirin/device.hpp>
#include <thread>

namespace keirin::detail {

inline constexpr int max_threads = 4096;

/// Is given each worker that has just been started.
using PlaceWorker = void (*)(std::thread&);

/// `threads` counts the callers, which take part and share the rest evenly. A loop inside a task of
/// the same pool stays on its thread. Idle threads should spin only if each has a processor.
std::shared_ptr<ThreadPool> make_thread_pool(int threads, bool spins, PlaceWorker place);

}  // namespace keirin::detail

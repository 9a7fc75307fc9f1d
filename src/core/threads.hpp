// The library's own thread pool.
#pragma once

#include <keirin/device.hpp>
#include <thread>

namespace keirin::detail {

inline constexpr int max_threads = 4096;

/// Is given each worker that has just been started.
using PlaceWorker = void (*)(std::thread&);

/// `threads` counts the caller, which takes part. With more threads than cores, none spins.
std::shared_ptr<ThreadPool> make_thread_pool(int threads, int cores, PlaceWorker place);

}  // namespace keirin::detail

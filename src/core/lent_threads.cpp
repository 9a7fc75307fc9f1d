// A pool made of another library's threads. They take their tasks as the library's own do.
#include <alloca.h>

#include <keirin/runtime.hpp>

#include "src/core/fail.hpp"
#include "src/core/shared_loop.hpp"

namespace keirin {
namespace {

class LentThreads final : public ThreadPool {
 public:
  LentThreads(int threads, ParallelFor parallel_for)
      : threads_(threads), parallel_for_(std::move(parallel_for)) {}

  int threads() const override { return threads_; }

  void run(std::int64_t tasks, int workers, LoopBody body) override {
    const auto seats = static_cast<int>(std::min<std::int64_t>({tasks, workers, threads_}));
    if (seats < 1) return;
    // A run allocates nothing, so the seats are on the stack.
    const std::size_t bytes = detail::SharedLoop::bytes_for(seats);
    void* const room = alloca(bytes);
    std::pmr::monotonic_buffer_resource stack(room, bytes, std::pmr::null_memory_resource());
    detail::SharedLoop loop(seats, &stack);
    loop.open(tasks, seats, seats, body);
    parallel_for_(seats, [&loop](int seat) { loop.take_tasks(seat, [] { return true; }); });
  }

 private:
  int threads_;
  ParallelFor parallel_for_;
};

}  // namespace

std::shared_ptr<ThreadPool> lent_threads(int threads, ParallelFor parallel_for) {
  if (threads < 1) fail("lent_threads: there must be at least one thread, got {}", threads);
  if (!parallel_for) fail("lent_threads: the parallel loop is empty");
  return std::make_shared<LentThreads>(threads, std::move(parallel_for));
}

}  // namespace keirin

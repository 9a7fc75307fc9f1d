// A signal handler may do next to nothing, so it only wakes a thread that waits for it.
#include "cli/interruption.hpp"

#include <semaphore.h>
#include <unistd.h>

#include <array>
#include <atomic>

namespace keirin::cli {
namespace {

constexpr std::array ending_signals = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};

sem_t bell;
std::atomic<int> caught = 0;

/// Long enough to write any report, in case the action is stuck on a pipe that nobody reads.
constexpr unsigned patience_seconds = 20;

void ring(int signal) {
  if (int none = 0; caught.compare_exchange_strong(none, signal)) alarm(patience_seconds);
  sem_post(&bell);
}

}  // namespace

OnInterruption::OnInterruption(const std::function<void()>& action) {
  handled_.reserve(ending_signals.size());
  sem_init(&bell, 0, 0);
  watcher_ = std::thread([action] {
    while (sem_wait(&bell) != 0) continue;
    if (caught == 0) return;
    action();
    std::signal(caught, SIG_DFL);
    std::raise(caught);
  });
  for (const int signal : ending_signals) {
    struct sigaction handling = {};
    sigaction(signal, nullptr, &handling);
    if (handling.sa_handler != SIG_DFL) continue;  // As under nohup.
    handling.sa_handler = ring;
    handling.sa_flags = SA_RESTART;
    sigaction(signal, &handling, nullptr);
    handled_.push_back(signal);
  }
}

OnInterruption::~OnInterruption() {
  for (const int signal : handled_) std::signal(signal, SIG_DFL);
  sem_post(&bell);
  watcher_.join();
}

}  // namespace keirin::cli

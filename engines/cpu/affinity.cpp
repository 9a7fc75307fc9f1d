// Linux has an affinity for each thread, and none for a process. The main thread's stands for it,
// as it does for taskset. But an OpenMP runtime that is asked to bind its threads binds the main
// one too, to the first of its "places", and libgomp does so as soon as it is loaded. It has cut
// the affinity that it found into those places, so together they give that back.
#include "engines/cpu/affinity.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#ifdef __linux__
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>
#endif

namespace keirin::engines {

#ifdef __linux__
namespace {

/// The loaded OpenMP runtimes, if they may have bound a thread. Otherwise they are left alone,
/// since some start up at the first question. Python packages bring copies with names of their own.
std::vector<std::string> binding_runtimes() {
  constexpr std::array variables = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                    "KMP_AFFINITY"};
  if (std::ranges::none_of(variables, [](const char* name) { return std::getenv(name); }))
    return {};
  const auto note = [](dl_phdr_info* library, std::size_t /*size*/, void* list) {
    const std::string_view path = library->dlpi_name;
    const std::string_view name = path.substr(path.rfind('/') + 1);
    if (name.starts_with("libgomp") || name.starts_with("libomp") || name.starts_with("libiomp")) {
      static_cast<std::vector<std::string>*>(list)->emplace_back(path);
    }
    return 0;
  };
  std::vector<std::string> paths;
  dl_iterate_phdr(note, &paths);
  return paths;
}

/// The affinity that a runtime found, if it is what has bound the main thread since.
std::optional<cpu_set_t> affinity_before(const std::string& runtime, const cpu_set_t& of_main) {
  const std::unique_ptr<void, int (*)(void*)> library(
      dlopen(runtime.c_str(), RTLD_LAZY | RTLD_NOLOAD), dlclose);
  if (!library) return std::nullopt;
  const auto find = [&](const char* name) { return dlsym(library.get(), name); };
  const auto count_found = reinterpret_cast<int (*)()>(find("omp_get_num_procs"));
  const auto count_places = reinterpret_cast<int (*)()>(find("omp_get_num_places"));
  const auto count_cores = reinterpret_cast<int (*)(int)>(find("omp_get_place_num_procs"));
  const auto list_cores = reinterpret_cast<void (*)(int, int*)>(find("omp_get_place_proc_ids"));
  if (!count_found || !count_places || !count_cores || !list_cores) return std::nullopt;
  cpu_set_t all{};
  for (int place = 0; place < count_places(); ++place) {
    std::vector<int> cores(count_cores(place));
    list_cores(place, cores.data());
    for (const int core : cores) CPU_SET(core, &all);
    if (place == 0 && !CPU_EQUAL(&all, &of_main)) return std::nullopt;  // The user's own doing.
  }
  // GOMP_CPU_AFFINITY may list cores that the process was not given.
  if (CPU_COUNT(&all) > count_found()) return std::nullopt;
  return all;
}

std::optional<cpu_set_t> process_affinity() {
  cpu_set_t of_main;
  cpu_set_t all;
  if (sched_getaffinity(getpid(), sizeof of_main, &of_main) != 0 ||
      sched_getaffinity(0, sizeof all, &all) != 0) {
    return std::nullopt;
  }
  CPU_OR(&all, &all, &of_main);
  for (const std::string& runtime : binding_runtimes()) {
    if (const auto before = affinity_before(runtime, of_main)) CPU_OR(&all, &all, &*before);
  }
  return all;
}

}  // namespace
#endif

std::vector<int> processors_in_affinity() {
  std::vector<int> processors;
#ifdef __linux__
  if (const std::optional<cpu_set_t> allowed = process_affinity()) {
    for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
      if (CPU_ISSET(processor, &*allowed)) processors.push_back(processor);
    }
    return processors;
  }
#endif
  processors.resize(std::max(1U, std::thread::hardware_concurrency()));
  std::iota(processors.begin(), processors.end(), 0);
  return processors;
}

void unbind([[maybe_unused]] std::thread& thread) {
#ifdef __linux__
  if (const std::optional<cpu_set_t> cores = process_affinity()) {
    pthread_setaffinity_np(thread.native_handle(), sizeof *cores, &*cores);
  }
#endif
}

}  // namespace keirin::engines

// An Engine: one way to solve some problems. The built-in engines use nothing but this interface.
#pragma once

#include <any>
#include <keirin/request.hpp>

namespace KEIRIN_API keirin {

/// A condition without which an engine refuses, with "needs NAME, got FOUND".
struct Need {
  std::string name;
  Predicate holds;
  /// The offending value. It is called only when someone asks for the reason.
  std::function<std::string(const Request&)> found = {};
};

/// A kernel's own arrangement of its weights. The plan has it made once if all that it reads is
/// constant, and shares it between kernels; otherwise before each run, in the workspace.
struct Packing {
  /// Names the arrangement. With the same operands, equal keys must mean equal bytes.
  std::string key;
  std::size_t bytes = 0;
  /// What `Kernel::pack` reads. `Kernel::run` gets null for these, unless it needs them too.
  std::vector<Role> reads = {Role::w};
  bool run_reads_too = false;
};

struct Knob {
  std::string name;
  std::string value;
};

/// One setting of an engine's knobs, for one problem.
struct Config {
  std::vector<Knob> knobs = {};  ///< They make the tag, as in `cpu.conv.winograd[tile=4]`.
  std::size_t workspace = 0;     ///< In bytes, for all threads together, without the packing.
  std::optional<Packing> packing = {};
  std::vector<Note> notes = {};  ///< Beyond the engine's.
  std::any detail = {};          ///< Whatever the engine wants to hand on to `build`.
};

/// The buffers of one run, in the order of a problem's operands.
struct Arguments {
  std::span<const Operand> operands = {};
  std::span<void* const> buffers = {};

  /// The buffer of the first operand in this role, or null.
  template <class T = void>
  T* get(Role role) const {
    for (std::size_t slot = 0; slot < operands.size(); ++slot) {
      if (operands[slot].role == role) return static_cast<T*>(buffers[slot]);
    }
    return nullptr;
  }
};

/// All that a kernel has for one run.
struct Context {
  Arguments arguments = {};
  void* packed = nullptr;  ///< Written by `pack`, read by `run`.
  /// `Config::workspace` bytes, aligned to at least 64. `pack` has none.
  std::byte* workspace = nullptr;
  ThreadPool* pool = nullptr;
  int threads = 1;  ///< At most `Request::threads`.
  void* stream = nullptr;

  /// Calls `body(task, worker)` for each task, with worker numbers below `threads`. One task stays
  /// on the calling thread.
  template <class Body>
  void parallel_for(std::int64_t tasks, const Body& body) const {
    if (tasks > 1 && threads > 1) return pool->run(tasks, threads, LoopBody(&body));
    for (std::int64_t task = 0; task < tasks; ++task) body(task, 0);
  }
};

/// A built candidate. It is immutable and reentrant, and allocates nothing when it runs. It is
/// never run when all of its outputs are empty.
struct Kernel {
  std::function<void(const Context&)> run;
  std::function<void(const Context&)> pack = {};  ///< If the config has a packing.
  /// If the packing keeps every bit of w, and of a w_scale of floats that it reads: writes one of
  /// those from `Context::packed`, and gets no other operand. A Model then keeps its weights only
  /// in their packed form.
  std::function<void(const Context&)> unpack = {};

  // A kernel from x to one result may also do part of its work on the calling thread, so that a
  // plan can put several steps into one parallel loop. `worker` is as in `parallel_for`. These two
  // do not throw, and give the bits that `run` would.

  /// One of `shares` nearly equal parts, which may be empty.
  std::function<void(const Context&, std::int64_t share, std::int64_t shares, int worker)>
      run_share = {};
  /// For a convolution of rank 4: the lines of the result from `first` up to `end`, counted through
  /// the batch, and within one image. Only they, and the lines of x under their windows, need lie
  /// where the arguments say, and neither argument need be aligned beyond its type.
  std::function<void(const Context&, std::int64_t first, std::int64_t end, int worker)> run_lines =
      {};
  /// Two kernels of one engine with the same number here, other than 0, cut results of equal
  /// dimensions into the same shares. So one may read the other's result in its epilogue, share by
  /// share.
  int share_pattern = 0;
};

struct Engine {
  std::string name;
  /// Raise it when a change makes stored timings or tags stale.
  std::string version = "1";
  std::string device = "cpu";  ///< A `DeviceFacts::kind`.
  std::vector<OpKind> ops = {};
  std::vector<Note> notes = {};
  /// The roles whose buffer may be the result's. Any other `overwritten` operand is refused.
  std::vector<Role> in_place = {};
  /// Whether it takes steps that convert, or that compute in another type than f32. If not, the
  /// planner leaves such an epilogue to another engine.
  bool typed_steps = false;
  std::vector<Need> needs = {};  ///< Tried in order, so each may rely on those before it.
  std::vector<PriorityRule> priority = {};
  /// The settings worth trying, best first, or a refusal that only a vendor's library could give.
  /// Without this function there is one config, with no knobs and no workspace.
  std::function<Result<std::vector<Config>>(const Request&)> configs = {};
  /// May throw, and the candidate is then passed over. The request does not outlive the call.
  std::function<Kernel(const Request&, const Config&)> build = {};
  /// Only for an engine with the `reference` note: the chosen elements of the output in `slot`,
  /// by their logical row-major positions, from inputs in host memory. It writes no output.
  std::function<std::vector<Expected>(const Problem&, const Context&, int slot,
                                      std::span<const std::int64_t> positions)>
      evaluate = {};
};

/// Raised whenever a type that plugins see changes.
inline constexpr int plugin_interface_version = 2;

}  // namespace keirin

/// Makes a shared library a plugin: `KEIRIN_PLUGIN(engines) { engines.push_back(mine()); }`.
/// The version is read through a C function before any C++ type crosses.
#define KEIRIN_PLUGIN(engines)                          \
  extern "C" KEIRIN_API int keirin_plugin_interface() { \
    return ::keirin::plugin_interface_version;          \
  }                                                     \
  extern "C" KEIRIN_API void keirin_plugin_engines(std::vector<::keirin::Engine>&(engines))

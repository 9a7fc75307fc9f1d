// What keirin/torch/ builds on: PyTorch's threads, and a Stage that takes and gives DLPack
// capsules.
#include <dlfcn.h>
#include <nanobind/stl/map.h>
#include <nanobind/typing.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "python/array.hpp"
#include "python/model.hpp"
#include "python/options.hpp"
#include "python/plan.hpp"

namespace bindings {
namespace {

using Capsules = nb::typed<nb::list, nb::any>;

/// `torch_parallel_for`, of the C interface that PyTorch keeps stable.
using TorchLoop = std::int32_t (*)(std::int64_t begin, std::int64_t end, std::int64_t grain,
                                   void (*body)(std::int64_t, std::int64_t, void*), void* context);

ParallelFor parallel_for_in(const std::string& library) {
  void* const handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  const auto loop =
      reinterpret_cast<TorchLoop>(handle ? dlsym(handle, "torch_parallel_for") : nullptr);
  if (!loop) refuse("keirin.torch needs torch_parallel_for, which " + library + " does not have");
  return [loop](int count, std::function<void(int)> body) {
    const auto call_each = [](std::int64_t begin, std::int64_t end, void* erased) {
      for (; begin < end; ++begin) (*static_cast<decltype(body)*>(erased))(static_cast<int>(begin));
    };
    loop(0, count, 1, call_each, &body);
  };
}

/// Tensors that stay alive for as long as this does.
struct Inputs {
  explicit Inputs(const Capsules& capsules) {
    const std::string subject = "an input";
    owners.reserve(capsules.size());
    arrays.reserve(capsules.size());
    for (const nb::handle capsule : capsules) {
      const Borrowed& each = owners.emplace_back(array_from(capsule, subject));
      check_place(each, std::nullopt, subject);
      arrays.push_back(
          {each.spec, {std::shared_ptr<void>(), const_cast<void*>(each.memory.data())}});
    }
  }

  std::vector<Borrowed> owners;
  std::vector<Array> arrays;
};

struct TorchThreads {
  TorchThreads(const std::string& library, int threads)
      : pool(lent_threads(threads, parallel_for_in(library))), runtime({.pool = pool}) {}

  std::shared_ptr<ThreadPool> pool;
  Runtime runtime;
};

/// Each is a sum of the XXH3 hashes of pieces, which are seeded with their addresses.
std::vector<std::uint64_t> digests(const TorchThreads& threads, const Capsules& capsules) {
  constexpr std::size_t piece_bytes = std::size_t{256} << 10;
  struct Piece {
    std::span<const std::byte> bytes;
    std::size_t tensor;
    std::uint64_t hash = 0;
  };
  const Inputs inputs(capsules);
  std::vector<Piece> pieces;
  for (std::size_t tensor = 0; tensor < inputs.arrays.size(); ++tensor) {
    const Array& array = inputs.arrays[tensor];
    for (std::span rest(array.data<std::byte>(), array.spec.bytes()); !rest.empty();) {
      pieces.push_back({rest.first(std::min(rest.size(), piece_bytes)), tensor});
      rest = rest.subspan(pieces.back().bytes.size());
    }
  }
  const auto hash = [&](std::int64_t index, int /*worker*/) {
    const std::span bytes = pieces[index].bytes;
    pieces[index].hash = XXH3_64bits_withSeed(bytes.data(), bytes.size(),
                                              reinterpret_cast<std::uintptr_t>(bytes.data()));
  };
  without_gil(
      [&] { threads.pool->run(std::ssize(pieces), threads.pool->threads(), LoopBody(&hash)); });
  std::vector<std::uint64_t> sums(inputs.arrays.size());
  for (const Piece& piece : pieces) sums[piece.tensor] += piece.hash;
  return sums;
}

class TorchStage {
 public:
  const nb::object tracer;  ///< It comes first, to outlive the stage that borrows it.

  /// An output is given as its layout, or as the position of the input that it overwrites.
  TorchStage(const std::vector<Dims>& open_axes,
             const std::vector<std::variant<int, Layout>>& given,
             const Callable<std::vector<Tensor>(TraceHandle)>& its_tracer,
             const TorchThreads& threads, const nb::kwargs& options)
      : tracer(its_tracer) {
    std::vector<StageInput> inputs;
    inputs.reserve(open_axes.size());
    for (const Dims& axes : open_axes) inputs.push_back({.open_axes = axes});
    std::vector<StageOutput> outputs;
    for (const auto& output : given) {
      const int* const input = std::get_if<int>(&output);
      outputs.push_back(input ? StageOutput{.overwrites = *input}
                              : StageOutput{.layout = std::get<Layout>(output)});
    }
    stage_.emplace(inputs, outputs, borrowed_tracer(tracer),
                   ModelOptions{threads.runtime, plan_options_from(options)});
  }
  TorchStage(const TorchStage&) = delete;
  TorchStage& operator=(const TorchStage&) = delete;
  /// Taking its plans out of the runtime's cache takes a lock.
  ~TorchStage() {
    const ReleasedGil released;
    stage_.reset();
  }

  Capsules run(const Capsules& capsules,
               std::optional<nb::typed<nb::list, Profile>> profiles) const {
    const Inputs inputs(capsules);
    Profile profile;
    const Runner timed = [&](const Plan& plan, std::span<const Binding> bindings) {
      profile = plan.profile(bindings);
    };
    Capsules results;
    for (Array& array :
         without_gil([&] { return stage_->run(inputs.arrays, profiles ? timed : Runner()); })) {
      results.append(to_dlpack(array));
    }
    if (profiles) profiles->append(std::move(profile));
    return results;
  }

 private:
  std::optional<Stage> stage_;
};

}  // namespace

void bind_torch(nb::module_& module) {
  nb::class_<TorchThreads>(module, "TorchThreads", "A runtime on so many of PyTorch's threads.")
      .def(nb::init<std::string, int>(), "library"_a, "threads"_a)
      .def("digests", &digests, "capsules"_a,
           "For each tensor, a hash of where it lies and of all its bytes.");
  nb::class_<TorchStage>(module, "TorchStage", "One graph at any size, on DLPack capsules.",
                         collectable<TorchStage, &TorchStage::tracer>())
      .def(nb::init<std::vector<Dims>, std::vector<std::variant<int, Layout>>,
                    Callable<std::vector<Tensor>(TraceHandle)>, const TorchThreads&, nb::kwargs>(),
           "open_axes"_a, "outputs"_a, "tracer"_a, "threads"_a, "plan_options"_a,
           nb::sig(
               "def __init__(self, open_axes: collections.abc.Sequence[list[int]], outputs: "
               "collections.abc.Sequence[int | Layout], tracer: collections.abc.Callable[[Trace], "
               "list[Tensor]], threads: TorchThreads, **plan_options: typing.Any) -> None"),
           "An output is a layout, or the position of the input that it overwrites.")
      .def("__call__", &TorchStage::run, "capsules"_a, "profiles"_a = nb::none(),
           "Runs it. If there is a list of `profiles`, this run's is added to it.");
}

}  // namespace bindings

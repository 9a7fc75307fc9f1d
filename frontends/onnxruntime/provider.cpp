// The library as an execution provider of ONNX Runtime, the host, which calls these in order:
//
//   CreateEpFactories   Once, when a program registers the library.
//   CreateEp            For each session, with its options (options.cpp).
//   GetCapability       For each graph: which nodes Keirin can run (support.cpp), and in which
//                       groups (groups.cpp).
//   Compile             Reads each group (reader.cpp), and gives it to the importer.
//   Compute             Runs a group (kernel.cpp). Sizes are known only now, so it makes the plans.
#include <fmt/format.h>

#include <cstring>
#include <deque>

#include "frontends/onnxruntime/groups.hpp"
#include "frontends/onnxruntime/kernel.hpp"
#include "frontends/onnxruntime/options.hpp"
#include "frontends/onnxruntime/support.hpp"

namespace keirin::detail::onnxruntime {
namespace {

bool is_before(const char* release, const char* other) { return strverscmp(release, other) < 0; }

/// For a host that does not tell a graph's parent.
bool reads_from_outside(const OrtGraph* graph) {
  return std::ranges::any_of(nodes_of(graph), [](const OrtNode* node) {
    return std::ranges::any_of(values_read_by(node), [](const OrtValueInfo* value) {
      return ask(api().ValueInfo_IsFromOuterScope, value);
    });
  });
}

class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions* session, const OrtLogger* logger, const char* release)
      : OrtEp{},
        compiles_once_(is_before(release, "1.25")),
        passes_outer_values_(!is_before(release, "1.27")),
        logger_(logger),
        options_(options_in(session, logger)),
        support_(session, options_) {
    ort_version_supported = interface_version;
    GetName = [](const OrtEp*) noexcept { return provider_name; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
      return as_status([&] { static_cast<Provider*>(self)->claim(graph, claims); });
    };
    Compile = [](OrtEp* self, const OrtGraph** groups, const OrtNode** fused, std::size_t count,
                 OrtNodeComputeInfo** kernels, OrtNode** /*saved*/) noexcept {
      return as_status([&] {
        auto& provider = *static_cast<Provider*>(self);
        for (std::size_t index = 0; index < count; ++index) {
          kernels[index] = &provider.kernels_.emplace_back(
              groups[index], fused[index], provider.reader_, provider.options_.model);
        }
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo**, std::size_t) noexcept {};
  }

 private:
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims) {
    // The host offers a branch or a loop's body before the node that holds it, which can be
    // claimed only as long as nothing within it is.
    const OrtNode* const parent = ask(api().Graph_GetParentNode, graph);
    if (parent != nullptr && !support_.objection_to(graph, parent)) return;
    if (compiles_once_ && (!kernels_.empty() || parent != nullptr || reads_from_outside(graph)))
      return;

    std::vector<GraphNode> nodes;
    for (const OrtNode* node : nodes_of(graph)) {
      nodes.push_back({node, support_.objection_to(graph, node)});
    }
    const OrtNodeFusionOptions fusion = {interface_version, /*drop_constant_initializers=*/true};
    for (const Group& group : form_groups(nodes, {options_.claims_all, passes_outer_values_})) {
      check(api().GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(claims, group.data(), group.size(),
                                                                &fusion));
    }
    report(nodes);
  }

  void report(std::span<const GraphNode> nodes) {
    std::map<std::string, int> left;
    for (const auto& [node, objection] : nodes) {
      if (!objection || is_taken(node)) continue;
      ++left[fmt::format("{} to ONNX Runtime: {}", kind_of(node), *objection)];
    }
    for (const auto& [reason, count] : left) {
      const std::string line = fmt::format("Keirin leaves {} of {}", count, reason);
      if (reported_.insert(line).second) log(logger_, ORT_LOGGING_LEVEL_INFO, line);
    }
  }

  /// Before 1.25, the host gives the groups of two graphs the same names and then fails, so only
  /// the main graph is claimed.
  bool compiles_once_;
  bool passes_outer_values_;
  const OrtLogger* logger_;
  Options options_;
  Support support_;
  std::set<std::string> reported_;  // The host offers a graph several times.
  Reader reader_;
  std::deque<GroupKernel> kernels_;
};

class Factory : public OrtEpFactory {
 public:
  Factory(std::shared_ptr<void> host, const char* release)
      : OrtEpFactory{}, host_(std::move(host)), release_(release) {
    ort_version_supported = interface_version;
    GetName = [](const OrtEpFactory*) noexcept { return provider_name; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "Keirin"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return std::uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return version().data(); };
    GetSupportedDevices = offer_the_cpu;
    CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const*,
                  const OrtKeyValuePairs* const*, std::size_t, const OrtSessionOptions* session,
                  const OrtLogger* logger, OrtEp** provider) noexcept {
      return as_status([&] {
        *provider =
            std::make_unique<Provider>(session, logger, static_cast<Factory*>(self)->release_)
                .release();
      });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
      delete static_cast<Provider*>(provider);
    };
    // Tensors lie in the host's own memory, and there are no streams.
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = nullptr;
      return nullptr;
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }

 private:
  static OrtStatus* offer_the_cpu(OrtEpFactory* factory, const OrtHardwareDevice* const* devices,
                                  std::size_t count, OrtEpDevice** offers, std::size_t most_offers,
                                  std::size_t* offer_count) noexcept {
    *offer_count = 0;
    for (const OrtHardwareDevice* device : std::span(devices, count)) {
      if (api().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU || most_offers == 0)
        continue;
      *offer_count = 1;
      return api().GetEpApi()->CreateEpDevice(factory, device, nullptr, nullptr, offers);
    }
    return nullptr;
  }

  std::shared_ptr<void> host_;
  const char* release_;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks for these names.
extern "C" KEIRIN_API OrtStatus* CreateEpFactories(
    const char* /*registered_name*/, const OrtApiBase* base, const OrtLogger* /*logger*/,
    OrtEpFactory** factories, std::size_t /*most_factories*/, std::size_t* count) {
  // Release 1.23.0 takes a plugin's tensors for another device's, and cannot copy them.
  const char* const release = base->GetVersionString();
  if (is_before(release, "1.23.1")) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "Keirin needs ONNX Runtime 1.23.1 or later");
  }
  const OrtApi* const functions = base->GetApi(interface_version);
  std::shared_ptr<void> host = adopt(*functions);
  if (!host) {
    return functions->CreateStatus(ORT_FAIL, "Keirin serves another ONNX Runtime in this process");
  }
  return as_status([&] {
    factories[0] = new Factory(std::move(host), release);
    *count = 1;
  });
}

extern "C" KEIRIN_API OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<Factory*>(factory);
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace keirin::detail::onnxruntime

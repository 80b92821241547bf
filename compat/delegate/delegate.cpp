// The entry points of a LiteRT external delegate, and its choice of nodes.

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include <schema_generated.h>

#include "base/fail.hpp"
#include "kernel.hpp"
#include "preferences.hpp"

namespace ulna::delegate {
namespace {

using litert::Context;
using litert::Status;

struct DelegateState {
  litert::Delegate interface;
  Preferences preferences;
  /// LiteRT makes a subgraph's kernels during the call that replaces its nodes, and hands them
  /// nothing of ours but this state. Interpreters that share a delegate take turns at that.
  std::mutex replacing{};
  std::shared_ptr<const HostGraph> being_replaced{};
};

DelegateState& state_of(const litert::Delegate* interface) {
  return *static_cast<DelegateState*>(interface->state);
}

template <class Work>
Status guarded(Context* context, const Work& work) noexcept {
  try {
    work();
    return Status::ok;
  } catch (const std::exception& error) {
    context->report(context, "ulna: %s", error.what());
  } catch (...) {
    context->report(context, "ulna: %s", "a back end threw an exception of an unknown type");
  }
  return Status::error;
}

void* create(Context* context, const char* parameters, size_t /*size*/) {
  const auto& partition = *reinterpret_cast<const litert::Partition*>(parameters);
  const DelegateState& delegate = state_of(partition.delegate);
  DelegateKernel* kernel = nullptr;
  guarded(context, [&] {
    kernel = new DelegateKernel(delegate.being_replaced, partition, delegate.preferences);
  });
  return kernel;
}

template <void (DelegateKernel::*Method)(Context&)>
Status call_kernel(Context* context, litert::Node* node) {
  if (node->state == nullptr) return Status::error;
  return guarded(context, [&] { (static_cast<DelegateKernel*>(node->state)->*Method)(*context); });
}

constexpr litert::Registration registration{
    .create = create,
    .destroy = [](Context* /*context*/,
                  void* state) { delete static_cast<DelegateKernel*>(state); },
    .prepare = call_kernel<&DelegateKernel::prepare>,
    .invoke = call_kernel<&DelegateKernel::invoke>,
    .code = static_cast<int32_t>(tflite::wire::Builtin::DELEGATE),
    .custom_name = "UlnaDelegate",
    .version = 1};

/// Empty if Ulna can run the node, which it finds out by planning it alone.
std::string why_not(const Context& context, const HostGraph& graph, int index, Options options) {
  // That takes every node, and packs no weights.
  if (std::ranges::count(options.backends, "reference") > 0)
    options = {.backends = {"reference"}, .exact = options.exact};
  try {
    const HostGraph::Submodel submodel = graph.extract({&index, 1}, graph.node(index).outputs);
    options.shapes = input_shapes(context, submodel);
    const Session trial(submodel.model, options);
    return {};
  } catch (const Error& error) {
    // These are not about the node, and would only turn up later.
    if (error.kind() == ErrorKind::backend || error.kind() == ErrorKind::internal) throw;
    return error.what();
  }
}

void replace_nodes(Context& context, DelegateState& delegate) {
  const Preferences& preferences = delegate.preferences;
  const auto graph = std::make_shared<const HostGraph>(context);
  std::vector<int> taken;
  for (const int index : graph->plan()) {
    const std::string reason = why_not(context, *graph, index, preferences.options);
    if (reason.empty()) {
      taken.push_back(index);
      continue;
    }
    check_supported(preferences.allows_fallback, "{} would be left to LiteRT: {}",
                    graph->describe(index), reason);
    preferences.log(Severity::debug,
                    text("{} is left to LiteRT: {}", graph->describe(index), reason));
  }
  preferences.log(Severity::info,
                  text("took {} of {}", taken.size(), counted(graph->plan().size(), "node")));

  const std::unique_ptr<litert::Ints, void (*)(void*)> nodes(new_array(taken), std::free);
  const std::scoped_lock turn(delegate.replacing);
  delegate.being_replaced = graph;
  const Status status =
      context.replace_nodes(&context, registration, nodes.get(), &delegate.interface);
  delegate.being_replaced = nullptr;
  check_argument(status == Status::ok, "LiteRT would not replace its nodes");
}

Status apply(Context* context, litert::Delegate* interface) {
  return guarded(context, [&] { replace_nodes(*context, state_of(interface)); });
}

}  // namespace

extern "C" ULNA_API litert::Delegate* tflite_plugin_create_delegate(const char* const* keys,
                                                                    const char* const* values,
                                                                    size_t count,
                                                                    void (*report)(const char*)) {
  try {
    std::map<std::string, std::string> given;
    // Python passes the count as an int.
    for (uint32_t i = 0; i < static_cast<uint32_t>(count); ++i) given[keys[i]] = values[i];
    Preferences preferences = Preferences::read(given);
    auto* delegate =
        new DelegateState{{.prepare = apply, .flags = litert::Delegate::allows_dynamic_tensors},
                          std::move(preferences)};
    delegate->interface.state = delegate;
    return &delegate->interface;
  } catch (const std::exception& error) {
    if (report != nullptr) report(error.what());
    return nullptr;
  }
}

extern "C" ULNA_API void tflite_plugin_destroy_delegate(litert::Delegate* interface) {
  if (interface != nullptr) delete &state_of(interface);
}

}  // namespace ulna::delegate

// The entry points of a LiteRT external delegate, and its choice of nodes.

#include <algorithm>
#include <cstdlib>

#include <schema_generated.h>

#include "base/fail.hpp"
#include "kernel.hpp"
#include "os/draft_file.hpp"
#include "preferences.hpp"

namespace ulna::delegate {
namespace {

using litert::Context;
using litert::Status;

struct Delegate {
  litert::Delegate interface;
  Preferences preferences;
};

/// LiteRT makes a subgraph's kernels during the call that replaces its nodes.
thread_local std::shared_ptr<const HostGraph> being_replaced;

struct Node {
  Kernel kernel;
  std::string dot_file;
};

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
  const Preferences& preferences =
      static_cast<const Delegate*>(partition.delegate->state)->preferences;
  Node* node = nullptr;
  guarded(context, [&] {
    node = new Node{Kernel(being_replaced, partition, preferences.options), preferences.dot_file};
  });
  return node;
}

Status prepare(Context* context, litert::Node* host) {
  auto* node = static_cast<Node*>(host->state);
  if (node == nullptr) return Status::error;
  return guarded(context, [&] {
    node->kernel.prepare(*context);
    if (node->dot_file.empty()) return;
    const std::string dot = to_dot(node->kernel.session().report());
    DraftFile file(node->dot_file);
    file.append(std::as_bytes(std::span(dot)));
    file.commit();
  });
}

constexpr litert::Registration registration{
    .create = create,
    .destroy = [](Context* /*context*/, void* state) { delete static_cast<Node*>(state); },
    .prepare = prepare,
    .invoke =
        [](Context* context, litert::Node* node) {
          return guarded(context,
                         [&] { static_cast<Node*>(node->state)->kernel.invoke(*context); });
        },
    .code = static_cast<int32_t>(tflite::wire::Builtin::DELEGATE),
    .custom_name = "UlnaDelegate",
    .version = 1};

/// Empty if Ulna can run the node, which it finds out by planning it alone.
std::string why_not(const Context& context, const HostGraph& graph, int index, Options options) {
  // That takes every node, and packs no weights.
  if (std::ranges::count(options.backends, "reference") > 0)
    options = {.backends = {"reference"}, .exact = options.exact};
  try {
    const HostGraph::Piece piece = graph.extract({&index, 1}, graph.node(index).outputs);
    options.shapes = input_shapes(context, piece);
    const Session trial(piece.model, options);
    return {};
  } catch (const Error& error) {
    // These are not about the node, and would only turn up later.
    if (error.kind() == ErrorKind::backend || error.kind() == ErrorKind::internal) throw;
    return error.what();
  }
}

void replace_nodes(Context& context, Delegate& delegate) {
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
  being_replaced = graph;
  const Status status =
      context.replace_nodes(&context, registration, nodes.get(), &delegate.interface);
  being_replaced = nullptr;
  check_argument(status == Status::ok, "LiteRT would not replace its nodes");
}

Status apply(Context* context, litert::Delegate* interface) {
  return guarded(context,
                 [&] { replace_nodes(*context, *static_cast<Delegate*>(interface->state)); });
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
        new Delegate{{.prepare = apply, .flags = litert::Delegate::allows_dynamic_tensors},
                     std::move(preferences)};
    delegate->interface.state = delegate;
    return &delegate->interface;
  } catch (const std::exception& error) {
    if (report != nullptr) report(error.what());
    return nullptr;
  }
}

extern "C" ULNA_API void tflite_plugin_destroy_delegate(litert::Delegate* interface) {
  if (interface != nullptr) delete static_cast<Delegate*>(interface->state);
}

}  // namespace ulna::delegate

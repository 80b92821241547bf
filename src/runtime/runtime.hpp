#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <ulna/backend/backend.hpp>
#include <ulna/report.hpp>

#include "base/function_ref.hpp"
#include "graph/graph.hpp"
#include "memory/weak_table.hpp"

namespace ulna {

/// For an index that refers to nothing.
inline constexpr int none = -1;

/// The index of the host's handle factory, and of its memory.
inline constexpr int host = 0;

/// A back end, with the answers that it gave once.
struct BackendEntry {
  std::string id;
  std::unique_ptr<Backend> backend;
  std::vector<OperatorVersion> operators{};
  /// Indices into `Runtime::factories`, best first.
  std::vector<int> preferences{};
  std::unique_ptr<BackendContext> context{};
};

struct FactoryEntry {
  const TensorHandleFactory* factory;
  HandleCapabilities capabilities;
  /// An index into `Runtime::memories`.
  int memory = host;
  /// The factory that imports on this one's behalf, which may be itself, or `none`.
  int importer = none;
};

using Transfer = PlanReport::Transfer;

/// How a tensor gets to a back end.
struct Route {
  Transfer transfer = Transfer::direct;
  /// The factory of the handle that the back end sees.
  int factory = host;
  /// For an export and import.
  MemorySource source = MemorySource::none;
};

/// A session's back ends, with their contexts, handle factories and memory. Thread-safe.
class Runtime {
 public:
  /// A set of back ends, with the caller, fits in one word.
  static constexpr size_t max_backends = 63;

  /// `backends` stand in place of the names in `options`.
  Runtime(const Options& options, std::span<const BackendInfo> backends);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime();

  /// In order of preference.
  const std::vector<BackendEntry>& backends() const { return backends_; }
  const std::vector<FactoryEntry>& factories() const { return factories_; }
  const std::vector<MemoryManager>& memories() const { return memories_; }

  /// Whether one plan may serve many input shapes.
  bool takes_moving_extents() const { return takes_moving_extents_; }

  /// Stands among the back ends for whoever gives the inputs and takes the outputs.
  int caller() const { return static_cast<int>(backends_.size()); }
  std::string_view id_of(int backend) const;

  /// The cheapest way from a handle of `factory` to a back end or the caller, if there is any.
  const std::optional<Route>& route(int factory, int backend) const {
    return routes_[factory][backend];
  }

  /// A handle with no memory yet.
  std::unique_ptr<TensorHandle> make_handle(int factory, const TensorInfo& info) const;
  /// A constant in a handle of `factory`. Plans share it for as long as any of them holds it.
  std::shared_ptr<TensorHandle> constant(const Context& context, const Value& value,
                                         int factory) const;

 private:
  void add_backend(const BackendInfo& info, const Options& options);
  int add_memory(const BackendEntry& entry);
  void find_preferences(BackendEntry& entry);
  int index_of_factory(const TensorHandleFactory* factory) const;
  std::optional<Route> find_route(int factory, const std::vector<int>& preferences) const;

  // First, so that the back ends outlive all that they made.
  std::vector<BackendEntry> backends_;
  std::vector<MemoryManager> memories_;
  HandleFactoryRegistry registry_;
  std::vector<FactoryEntry> factories_;
  std::vector<std::vector<std::optional<Route>>> routes_;

  bool takes_moving_extents_ = true;
  mutable WeakTable<TensorHandle> uploads_;
};

/// Throws the exception in flight again as an `Error`, with `place` before its message.
[[noreturn]] void rethrow_as_error(const std::string& place);
/// Calls into a back end, and names it in whatever that throws.
void on_behalf_of(const BackendEntry& entry, FunctionRef<void()> work);

}  // namespace ulna

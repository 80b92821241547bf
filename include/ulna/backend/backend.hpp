#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <ulna/backend/graph_view.hpp>
#include <ulna/backend/handle_factory.hpp>
#include <ulna/backend/memory.hpp>
#include <ulna/backend/workload.hpp>
#include <ulna/export.hpp>
#include <ulna/options.hpp>

namespace ulna {

/// Whether a back end takes a node and, if not, why.
struct Support {
  bool supported = false;
  /// Shown after the back end's id, such as "takes only float32, not int8".
  std::string reason{};

  static Support yes() { return {true}; }
  static Support no(std::string reason) { return {false, std::move(reason)}; }
};

/// A kind of node that a back end knows, and the newest version of it.
struct OperatorVersion {
  std::string kind;
  int version = 1;
};

/// Every kind that this release has, for a back end that runs or declines any node unseen, as one
/// does that falls back on `make_plain_workload`.
ULNA_API std::vector<OperatorVersion> all_operators();

/// Computes any node on dense host handles, as `reference` does. `kernel` is its name in reports.
ULNA_API std::unique_ptr<Workload> make_plain_workload(const NodeView& node, std::string kernel);

/// Hears of each plan of a session that lists its back end. A session may have a plan for each
/// set of input shapes. `after_load` comes even if loading fails, and then no unload follows.
class ULNA_API BackendContext {
 public:
  virtual ~BackendContext() = default;

  virtual void before_load(uint64_t /*plan*/) {}
  virtual void after_load(uint64_t /*plan*/, bool /*loaded*/) noexcept {}
  virtual void before_unload(uint64_t /*plan*/) noexcept {}
  virtual void after_unload(uint64_t /*plan*/) noexcept {}
};

/// Runs some of a model's nodes. Each session has its own instance, which outlives all that it
/// makes. Several threads may call its const members, and its context's, at once.
class ULNA_API Backend {
 public:
  virtual ~Backend() = default;

  /// It is offered no other kinds and no newer versions, whose attributes it might overlook.
  virtual std::vector<OperatorVersion> operators() const = 0;
  virtual Support supports(const NodeView& node) const = 0;
  /// Fuses or compiles nodes that it supports. By default all stay untouched.
  virtual Rewrite rewrite(const SubgraphView& subgraph) const {
    return {.untouched = subgraph.nodes()};
  }
  /// For an untouched node, or one of its own substitutions.
  virtual std::unique_ptr<Workload> make_workload(const NodeView& node) const = 0;
  /// Null, the default, means that its workloads have finished when they return.
  virtual std::unique_ptr<Stream> make_stream() const { return nullptr; }

  // The rest are called once, when the session is made.

  /// Lets one plan serve many input shapes, if every back end of the session agrees and works in
  /// the host's handles. Views still show concrete shapes: those of the first run while it is
  /// planned, and then those of each run for which `supports` and `make_workload` are called again.
  /// Extents of 0 and 1 never move, and those that an operator needs equal stay equal. A
  /// substitution is made only once, so its blob must hold no extent that its operands could
  /// change.
  virtual bool takes_moving_extents() const { return false; }

  virtual void register_factories(HandleFactoryRegistry& /*registry*/) {}
  /// The ids of the factories whose handles its workloads take, best first. By default, the host's.
  virtual std::vector<std::string> factory_preferences() { return {std::string(host_factory_id)}; }
  /// The memory behind the factories that it registers. Null means the session's host allocator.
  virtual std::shared_ptr<Allocator> default_allocator() { return nullptr; }
  /// How that memory is planned. `proposed` follows the session's options; a device may need to
  /// raise its alignment, or change `offsets` to `blobs`.
  virtual MemoryManager memory_manager(MemoryManager proposed) { return proposed; }
  virtual std::unique_ptr<BackendContext> make_context() { return nullptr; }
};

struct BackendOption {
  std::string name;
  std::string default_value;
  std::string description;
};

/// The value of each option that a back end declares.
using BackendOptionValues = std::map<std::string, std::string>;

/// What the registry knows of a back end before it makes one.
struct BackendInfo {
  /// Lower-case letters, digits, `_` and `-`.
  std::string id;
  std::string description;
  /// `Options::backend_options` may set these and no others.
  std::vector<BackendOption> options{};
  /// Why this machine can't run it, or nothing if it can. May be left unset.
  std::function<std::string()> unavailable_because{};
  std::function<std::unique_ptr<Backend>(const Options&, const BackendOptionValues&)> make{};
};

/// Adds a back end that is linked into the program. Throws if its id is taken.
ULNA_API void register_backend(BackendInfo info);

}  // namespace ulna

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <ulna/backend/context.hpp>
#include <ulna/backend/tensor_handle.hpp>
#include <ulna/export.hpp>

namespace ulna {

/// A queue on which an asynchronous back end runs steps in order. Each concurrent run has its own.
class ULNA_API Stream {
 public:
  virtual ~Stream() = default;

  /// Returns when all queued work is done, and adds its events to `profiler` unless that is null.
  /// The runtime calls this before it hands over to another back end, and when a run ends or fails.
  virtual void wait(Profiler* profiler) = 0;
};

/// The tensors of one step, all from the back end's own handle factories.
struct Operands {
  /// One for each input of the node. Null for constants that the workload `keeps`.
  std::span<TensorHandle* const> inputs;
  std::span<TensorHandle* const> outputs;
  /// `WorkloadTraits::scratch_bytes` of memory that is the step's own while it runs, or null.
  TensorHandle* scratch = nullptr;
  /// What `Backend::make_stream` gave.
  Stream* stream = nullptr;
  /// Null unless the run is profiled.
  Profiler* profiler = nullptr;
  /// That of the run. A long step asks it whether to stop.
  Context context{};
};

/// What a workload asks of the memory planner, and what it allows it to do.
struct WorkloadTraits {
  /// The kernel's name, for reports.
  std::string kernel{};
  uint64_t scratch_bytes = 0;
  /// Constant inputs that the workload has packed or copied, and so needs no handle for.
  std::vector<int> keeps{};
  /// Inputs whose memory output 0 may take over, if they are the same size and not read later.
  std::vector<int> in_place{};
  /// Inputs that may be a range of the last axis of a wider tensor, so that rows are
  /// `strides()[rank - 2]` apart. Other inputs have the layout that their factory gives by default.
  std::vector<int> strided_inputs{};
  /// The same for output 0.
  bool strided_output = false;

  /// An output that is an input with some elements changed, as a key-value cache is.
  struct Update {
    int input;
    int output;
    bool operator==(const Update&) const = default;
  };
  /// The two may have the same address, and the workload then writes only what changes.
  std::vector<Update> updates{};
  /// Whether it reads from its handles each extent that moves, so that it serves every run of its
  /// plan with the same scratch. Any other workload is made again when its extents change.
  bool follows_extents = false;
};

/// One step of a plan. It holds nothing that a run changes, because threads that run a session at
/// once share its workloads, each with operands of their own.
class ULNA_API Workload {
 public:
  virtual ~Workload() = default;

  virtual WorkloadTraits traits() const { return {}; }
  virtual void run(const Operands& operands) const = 0;
};

}  // namespace ulna

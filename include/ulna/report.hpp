#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <ulna/export.hpp>
#include <ulna/tensor.hpp>

namespace ulna {

/// A node of the model's file.
struct SourceNode {
  std::string op;
  std::string name;
};

/// Such as `Conv "stem/conv"`.
ULNA_API std::string to_string(const SourceNode& node);

/// How a session runs its model for one set of input shapes.
struct PlanReport {
  /// Why a preferred back end did not take a step.
  struct Refusal {
    std::string backend;
    std::string reason;
  };

  struct Step {
    /// The core operator, or the name that a back end gave to its substitution.
    std::string op;
    std::string backend;
    /// "alias" or "empty" for a step that needs no work, and so has no event in a profile.
    std::string kernel;
    std::vector<SourceNode> sources;
    /// Indices into `tensors`. Constants are left out.
    std::vector<int> inputs;
    std::vector<int> outputs;
    std::vector<Refusal> refusals;
    int64_t multiply_adds = 0;
  };

  struct NamedTensor {
    std::string name;
    TensorInfo info;
  };

  enum class Transfer { direct, export_import, copy };

  /// A tensor that passes from one back end to another, or is moved from or to the "caller".
  struct Edge {
    int tensor = 0;
    std::string from;
    std::string to;
    Transfer transfer = Transfer::direct;
  };

  /// Planned memory, live from step `first` to step `last`. Aliases share one block.
  struct Block {
    std::string name;
    /// Blocks with the same memory name share an address space.
    std::string memory;
    size_t offset = 0;
    size_t bytes = 0;
    int first = 0;
    int last = 0;
  };

  struct Memory {
    size_t arena_bytes = 0;
    /// The peak of live bytes, which no plan can beat.
    size_t lower_bound_bytes = 0;
    /// What the blocks would take if none shared.
    uint64_t unshared_bytes = 0;
    std::vector<Block> blocks;
  };

  std::vector<NamedTensor> tensors;
  /// Indices into `tensors`.
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Step> steps;
  std::vector<Edge> edges;
  Memory memory;
  /// False if the model goes on past these steps, in a way that depends on the values of a run.
  bool complete = true;
};

/// The enumerator's own name.
ULNA_API std::string to_string(PlanReport::Transfer transfer);

/// The report as a Graphviz graph, with a colour for each back end.
ULNA_API std::string to_dot(const PlanReport& report);

/// A span of time within a profiled run.
struct ProfileEvent {
  /// A run that has to make a plan has `planning`. Its `origin` then says what, if anything, kept a
  /// free extent from moving. One that only fits a plan to new extents has `resizing`.
  enum class Kind { step, copy, buffer_sync, backend, planning, resizing };

  Kind kind = Kind::step;
  std::string name;
  /// The step that it belongs to, counted over the whole run. Those of a loop keep their numbers
  /// from one pass to the next.
  int step = 0;
  /// Seconds since the run began.
  double start = 0;
  double duration = 0;

  // The rest describe a `step` or a `copy`, whose `name` is its operator's.
  std::string backend{};
  std::string kernel{};
  /// The node of the model's file, such as `Conv "stem/conv"`.
  std::string origin{};
  /// Of its first output.
  Shape shape{};
  int64_t multiply_adds = 0;
  /// The name of its first output.
  std::string tensor{};
  /// The size of its operands and results, with weights.
  size_t bytes = 0;
  /// Every node of the file that it does work for, starting with `origin`.
  std::vector<SourceNode> sources{};
  /// Its operands, without constants.
  std::vector<TensorInfo> inputs{};
};

/// The enumerator's own name.
ULNA_API std::string to_string(ProfileEvent::Kind kind);

}  // namespace ulna

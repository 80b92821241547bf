#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "runtime/partition.hpp"
#include "runtime/runtime.hpp"

namespace ulna {

/// A value, or a step's scratch, in the handles of one factory.
struct PlannedTensor {
  enum class Home : uint8_t {
    arena,
    input,     ///< The caller's input `port`.
    output,    ///< The caller's output `port`.
    constant,  ///< `Schedule::constants[port]`.
    unused,    ///< Nowhere: the scratch of a step that became an alias.
    import,    ///< The memory of another tensor, which a step imports.
    loan,      ///< The caller's output `port`, imported before the run.
  };

  const TensorInfo* info;
  /// An index into `Graph::values`, or `none` for scratch.
  int value;
  int factory;
  Home home = Home::arena;
  int port = none;

  // `share_memory` decides the rest.

  /// The tensor whose memory this is part of, and whose `home` counts. It may be this one.
  int owner = none;
  size_t offset = 0;
  /// The bytes from one row to the next, or 0 if the tensor is dense.
  int64_t row_stride = 0;
  /// The steps over which an owner's memory is needed.
  int first = 0;
  int last = 0;
};

struct Step {
  enum class Kind : uint8_t {
    work,
    alias,      ///< A node whose result is in place already.
    empty,      ///< A node whose results have no elements.
    copy,       ///< From a handle to another of the same value.
    import,     ///< The same without a copy, unless the memory is refused.
    hand_back,  ///< From a loan to the caller's output. A copy, if the memory was refused.
  };

  Kind kind = Kind::work;
  int backend = none;
  /// An index into `Graph::nodes`, or `none` for a transfer.
  int node = none;
  /// Inputs and then outputs, in `Schedule::operands`.
  int first_operand = 0;
  int input_count = 0;
  int output_count = 0;
  int scratch = none;
  std::unique_ptr<Workload> workload{};
  WorkloadTraits traits{};

  bool is_transfer() const { return node == none; }
  bool runs() const { return kind != Kind::alias && kind != Kind::empty; }
};

/// A tensor that passes between back ends, or between one and the caller.
struct Crossing {
  int tensor;
  int from;
  int to;
  PlanReport::Transfer transfer;
};

/// All that the runs of a plan share. Tensors are named by their index in `tensors`.
struct Schedule {
  std::vector<PlannedTensor> tensors;
  std::vector<Step> steps;
  /// Tensors, or `none` for constants that a workload keeps.
  std::vector<int> operands;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Crossing> crossings;
  std::vector<std::shared_ptr<TensorHandle>> constants;
  std::deque<TensorInfo> scratch_infos;

  std::span<const int> inputs_of(const Step& step) const {
    return std::span(operands).subspan(step.first_operand, step.input_count);
  }
  std::span<const int> outputs_of(const Step& step) const {
    return std::span(operands).subspan(step.first_operand + step.input_count, step.output_count);
  }
};

/// Makes a workload for each node, chooses the handles of each value, and adds the transfers
/// between them. The result refers to `partition`.
Schedule make_schedule(const Context& context, const Partition& partition, const Runtime& runtime);

/// Lets tensors share memory wherever that is safe, and finds how long each owner lives. Steps
/// that this leaves nothing to do become aliases.
void share_memory(const Graph& graph, const Runtime& runtime, Schedule& schedule);

/// Where a step came from, for messages.
std::string place_of(const Step& step, const Graph& graph, const Runtime& runtime);

}  // namespace ulna

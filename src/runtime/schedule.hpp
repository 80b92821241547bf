#pragma once

#include <deque>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "graph/constant_cache.hpp"
#include "runtime/partition.hpp"
#include "runtime/runtime.hpp"

namespace ulna {

/// Whose memory a tensor has.
enum class Home : uint8_t {
  arena,
  input,     ///< The caller's input `port`.
  output,    ///< The caller's output `port`.
  constant,  ///< `Schedule::constants[port]`.
  import,    ///< The memory of another tensor, which a step imports.
  loan,      ///< The caller's output `port`, imported before the run.
};

/// A value, or a step's scratch, in the handles of one factory.
struct PlannedTensor {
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
  /// The owner that must live while this tensor is in use. That is `owner`, unless `owner` is an
  /// import, which keeps alive what it imports.
  int backing = none;
};

/// A node on its back end, or a transfer between handles. Steps run in order.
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
  /// Inputs, outputs and then any scratch, in `Schedule::operands`.
  int first_operand = 0;
  int input_count = 0;
  int output_count = 0;
  bool has_scratch = false;
  /// Whether each set of extents needs a workload of its own. That of the samples is kept here.
  bool is_remade = false;
  std::unique_ptr<Workload> workload{};
  WorkloadTraits traits{};

  bool is_transfer() const { return node == none; }
  bool runs() const { return kind != Kind::alias && kind != Kind::empty; }
};

/// A tensor that passes between back ends, or between one and the caller.
struct Edge {
  int tensor;
  int from;
  int to;
  Transfer transfer;
};

/// All that the runs of a plan share. Tensors are named by their index in `tensors`.
struct Schedule {
  Schedule(const Runtime& backends, Partition partitioned)
      : runtime(backends), partition(std::move(partitioned)) {}

  const Runtime& runtime;
  const Partition partition;
  std::vector<PlannedTensor> tensors;
  std::vector<Step> steps;
  /// Tensors, or `none` for constants that a workload keeps.
  std::vector<int> operands;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Edge> edges;
  std::vector<std::shared_ptr<TensorHandle>> constants;
  std::deque<TensorInfo> scratch_infos;
  /// For each of `inputs`, the index of the output that may be the same buffer, or `none`.
  std::vector<int> updated_outputs;

  // These are empty unless extents move. All above is then for the run that was traced.
  std::vector<int64_t> samples;
  /// By the ids of their nodes. The graph has them at their samples.
  std::map<int, Op> moving_operators;
  ConstantPrecedent precedent;

  const Graph& graph() const { return partition.graph; }
  /// Null if the tensor's shape is fixed.
  const Extents* moving_shape(int tensor) const {
    const int value = tensors[tensor].value;
    return value == none ? nullptr : graph().values[value].moving.get();
  }
  int scratch_of(const Step& step) const {
    return operands[step.first_operand + step.input_count + step.output_count];
  }
  std::span<const int> inputs_of(const Step& step) const {
    return std::span(operands).subspan(step.first_operand, step.input_count);
  }
  std::span<const int> outputs_of(const Step& step) const {
    return std::span(operands).subspan(step.first_operand + step.input_count, step.output_count);
  }
  /// The input or output that a step copies to or from a handle which `copies_gl_objects`, or
  /// `none`.
  int port_copied_by_gl(const Step& step) const;
  /// Whether such steps, and no others, use the memory of an input or an output.
  bool is_only_copied_by_gl(int port_tensor) const;
  /// Where a step came from, for messages.
  std::string place_of(const Step& step) const;
};

/// Makes a workload for each node, chooses the handles of each value, and adds the transfers
/// between them.
void add_steps(const Context& context, Schedule& schedule);

/// Lets tensors share memory wherever that is safe. Steps that this leaves nothing to do become
/// aliases.
void share_memory(Schedule& schedule);

}  // namespace ulna

#pragma once

#include <memory>
#include <span>
#include <vector>

#include <ulna/backend/profiler.hpp>

#include "runtime/capacities.hpp"
#include "runtime/moving_steps.hpp"
#include "runtime/thread_trials.hpp"
#include "runtime/working_memory.hpp"

namespace ulna {

/// A schedule's steps, bound to handles and streams that serve one run at a time. A plan has one
/// for each run that has been under way at once. Once warm, a run allocates nothing.
class Execution {
 public:
  explicit Execution(const Schedule& schedule);

  /// Acquires the memory, calls `Workload::run` for each step, and releases the memory.
  void launch(const Context& context, std::span<const Tensor> inputs,
              std::span<const Tensor> outputs, Profiler* profiler, FormulaValues values,
              const GlPorts& gl);

  size_t arena_bytes() const { return memory_->arena_bytes(); }

 private:
  /// A step with its operands, or a wait for the stream of one.
  struct BoundStep {
    const Workload* workload;
    Operands operands;
    int step;
  };

  struct Wait final : Workload {
    void run(const Operands& operands) const override { operands.stream->wait(operands.profiler); }
  };

  /// Binds the steps to these handles, in place of any others.
  void adopt(std::unique_ptr<WorkingMemory> memory);
  void bind_steps();
  /// Readies the handles and workloads for new extents.
  void move_to(const Context& context, FormulaValues values);
  void plan_memory_again(const Context& context, FormulaValues values);
  void launch_timed(const Context& context);
  void launch_steps(const Context& context, Profiler* profiler);
  void launch_profiled(const BoundStep& bound, const Graph& graph, Profiler& profiler) const;
  void drain_streams() noexcept;

  const Schedule& schedule_;
  /// One for each back end. Null for those whose workloads finish before they return.
  std::vector<std::unique_ptr<Stream>> streams_;
  std::unique_ptr<WorkingMemory> memory_;
  /// The handle of each of `Schedule::operands`.
  std::vector<TensorHandle*> operands_;
  std::vector<BoundStep> steps_;
  Wait wait_;

  /// Those for which the handles and workloads are ready. Empty after a failure.
  std::vector<int64_t> values_;
  MovingSteps moving_steps_;
  Capacities capacities_;

  /// Both are for the present extents.
  bool may_use_threads_ = true;
  ThreadTrials trials_;
};

}  // namespace ulna

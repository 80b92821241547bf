#pragma once

#include <memory>
#include <span>
#include <vector>

#include <ulna/backend/profiler.hpp>

#include "runtime/working_memory.hpp"

namespace ulna {

/// A schedule's steps, bound to handles and streams that serve one run at a time. A plan has one
/// for each run that has been under way at once. Once warm, a run allocates nothing.
class Execution {
 public:
  explicit Execution(const Schedule& schedule);

  /// Acquires the memory, calls `Workload::run` for each step, and releases the memory.
  void launch(const Context& context, std::span<const Tensor> inputs,
              std::span<const Tensor> outputs, Profiler* profiler);

  const WorkingMemory& memory() const { return memory_; }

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

  void bind_steps();
  void launch_steps(const Context& context, Profiler* profiler);
  void launch_profiled(const BoundStep& bound, Profiler& profiler) const;
  void drain_streams() noexcept;

  const Schedule& schedule_;
  /// One for each back end. Null for those whose workloads finish before they return.
  std::vector<std::unique_ptr<Stream>> streams_;
  WorkingMemory memory_;
  /// The handle of each of `Schedule::operands`.
  std::vector<TensorHandle*> operands_;
  std::vector<BoundStep> steps_;
  Wait wait_;
};

}  // namespace ulna

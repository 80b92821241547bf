#pragma once

#include <memory>
#include <span>
#include <vector>

#include <ulna/backend/host_handle.hpp>
#include <ulna/backend/profiler.hpp>

#include "runtime/schedule.hpp"

namespace ulna {

/// What one run of a schedule changes: its handles, their memory groups, and its streams. A plan
/// has one for each run that has been under way at once. Once warm, a run allocates nothing.
class Execution {
 public:
  /// A tensor that has a place of its own in some memory.
  struct Block {
    int tensor;
    int memory;
    /// As if the memory's buffers lay end to end.
    size_t offset;
    size_t bytes;
  };

  Execution(const Runtime& runtime, const Partition& partition, const Schedule& schedule);
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  ~Execution();

  void launch(const Context& context, std::span<const Tensor> inputs,
              std::span<const Tensor> outputs, Profiler* profiler);

  // These two read nothing that a run changes.
  std::vector<Block> blocks();
  size_t arena_bytes();

 private:
  class Loan;

  /// A step with its operands bound, or a wait for the stream of one.
  struct Instruction {
    const Workload* workload;
    Operands operands;
    int step;
  };

  /// One of the caller's inputs or outputs.
  struct Port {
    PassthroughTensorHandle* handle;
    size_t bytes;
    /// Holds an input while the run overwrites the caller's. Made when first needed.
    std::shared_ptr<std::byte> spare{};
  };

  struct Extent {
    uintptr_t begin;
    uintptr_t end;
  };

  void make_owner(int tensor);
  void make_alias(int tensor);
  void manage_lifetimes();
  void bind_steps();

  void bind_outputs(std::span<const Tensor> outputs);
  void bind_inputs(const Context& context, std::span<const Tensor> inputs);
  void acquire(const Context& context);
  void launch_steps(const Context& context, Profiler* profiler);
  void launch_profiled(const Instruction& instruction, Profiler& profiler) const;
  void drain_streams() noexcept;
  void release();

  const Runtime& runtime_;
  const Partition& partition_;
  const Schedule& schedule_;

  /// Sub-tensors come after their parents.
  std::vector<std::unique_ptr<TensorHandle>> owned_;
  /// One for each tensor of the schedule.
  std::vector<TensorHandle*> handles_;
  std::vector<TensorHandle*> imports_;
  std::vector<std::unique_ptr<Loan>> loans_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<Extent> output_extents_;

  /// One for each of the runtime's memories.
  std::vector<std::unique_ptr<MemoryGroup>> groups_;
  /// The tensors in them, in the order in which they were managed.
  std::vector<int> managed_;
  const TensorHandle* in_host_arena_ = nullptr;
  /// One for each back end. Null for those that run at once.
  std::vector<std::unique_ptr<Stream>> streams_;

  std::vector<TensorHandle*> operands_;
  std::vector<Instruction> instructions_;
};

}  // namespace ulna

#pragma once

#include <memory>
#include <span>
#include <vector>

#include <ulna/backend/host_handle.hpp>

#include "runtime/gl_ports.hpp"
#include "runtime/schedule.hpp"
#include "runtime/transfers.hpp"

namespace ulna {

/// A handle for each tensor of a schedule, and the memory behind them, for one run at a time.
class WorkingMemory {
 public:
  /// The handles that live in one of the runtime's memories.
  struct Group : MemoryGroup {
    using MemoryGroup::MemoryGroup;
    /// The tensor of each, in the order in which they were managed.
    std::vector<int> tensors;
  };

  /// Makes the handles, and plans their memory. It takes none until `acquire`.
  explicit WorkingMemory(const Schedule& schedule)
      : WorkingMemory(schedule, schedule.samples, {}) {}
  /// The same for other extents. The arena has at least `capacities[tensor]` bytes for each tensor.
  WorkingMemory(const Schedule& schedule, FormulaValues values, std::span<const size_t> capacities);
  ~WorkingMemory();

  /// Null for `none`.
  TensorHandle* handle(int tensor) const { return tensor == none ? nullptr : handles_[tensor]; }
  /// One for each of the runtime's memories. Runs don't change their plans.
  const std::vector<std::unique_ptr<Group>>& groups() const { return groups_; }
  size_t arena_bytes() const;
  /// Gives each tensor that moves its shape. Its capacity must hold that.
  void resize(FormulaValues values);

  /// Has every run lend `output` to `borrower`, and gives the workload that ends the loan.
  const Workload* add_loan(TensorHandle& borrower, TensorHandle& output);

  /// The workload that copies an input or an output, or the GL object that stands in for it.
  const Workload* copy_for(int port_tensor);

  /// Gives every handle its memory: the caller's tensors, and arenas from the pools.
  void acquire(const Context& context, std::span<const Tensor> inputs,
               std::span<const Tensor> outputs, const GlPorts& gl);
  /// Must follow `acquire`, even one that throws.
  void release();

 private:
  /// One of the caller's inputs or outputs.
  struct Port {
    PassthroughTensorHandle* handle;
    size_t bytes;
    /// Holds an input while the run overwrites the caller's. Made when first needed.
    std::shared_ptr<std::byte> spare{};
    size_t spare_bytes = 0;
    PortCopy copy{};
  };

  struct AddressRange {
    uintptr_t begin;
    uintptr_t end;
  };

  void walk_steps();
  TensorHandle& find_or_make(int tensor);
  TensorHandle& make_owner(int tensor);
  TensorHandle& make_alias(int tensor);
  TensorInfo info_of(int tensor) const;
  void wrap_outputs(std::span<const Tensor> outputs);
  void wrap_inputs(const Context& context, std::span<const Tensor> inputs,
                   std::span<const Tensor> outputs);

  const Schedule& schedule_;
  /// Both serve only while the handles are made.
  FormulaValues values_;
  std::span<const size_t> capacities_;
  std::vector<std::unique_ptr<Group>> groups_;
  /// Sub-tensors come after their parents.
  std::vector<std::unique_ptr<TensorHandle>> owned_;
  /// One for each tensor of the schedule.
  std::vector<TensorHandle*> handles_;
  std::vector<int> moving_tensors_;
  std::vector<TensorHandle*> imports_;
  std::vector<std::unique_ptr<Loan>> loans_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<AddressRange> output_ranges_;
  /// Any one of the handles in the host's arena.
  const TensorHandle* in_host_arena_ = nullptr;
};

}  // namespace ulna

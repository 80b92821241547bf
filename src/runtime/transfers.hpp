#pragma once

#include <ulna/backend/copy.hpp>

// The workloads that pass a tensor from one handle to another without a copy, where they can.

namespace ulna {

/// Whether `to` took the memory of `from`. If not, it now has memory of its own: the caller's
/// buffers, and parts of tensors, may be less aligned than an importer needs.
inline bool import_or_allocate(const Context& context, TensorHandle& from, MemorySource source,
                               TensorHandle& to) {
  const std::optional<ExternalMemory> memory = from.export_as(source);
  if (memory && to.import(*memory)) return true;
  context.require_room(to.storage_bytes());
  to.allocate();
  return false;
}

/// Has its output import the memory of its input, or else copies it.
class ImportWorkload final : public Workload {
 public:
  ImportWorkload(MemorySource source, bool into_host) : source_(source), into_host_(into_host) {}

  void run(const Operands& operands) const override {
    TensorHandle& from = *operands.inputs[0];
    TensorHandle& to = *operands.outputs[0];
    if (!import_or_allocate(operands.context, from, source_, to)) {
      copy_tensor(from, to, {}, operands.profiler);
    } else if (into_host_) {
      // Host workloads don't map their operands, but a dma-buf needs it. `unimport` ends this.
      to.map(true);
    }
  }

 private:
  MemorySource source_;
  bool into_host_;
};

/// Lends one of the caller's outputs to the back end that computes it. As a workload, it makes up
/// for a loan that was refused. It belongs to one execution.
class Loan final : public Workload {
 public:
  Loan(TensorHandle& borrower, TensorHandle& output) : borrower_(borrower), output_(output) {}

  void begin(const Context& context) {
    accepted_ = import_or_allocate(context, output_, MemorySource::host, borrower_);
  }
  void run(const Operands& operands) const override {
    if (!accepted_) copy_tensor(borrower_, output_, {}, operands.profiler);
  }

 private:
  TensorHandle& borrower_;
  TensorHandle& output_;
  bool accepted_ = false;
};

}  // namespace ulna

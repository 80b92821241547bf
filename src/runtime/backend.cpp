#include <ulna/backend/backend.hpp>
#include <ulna/backend/host_handle.hpp>

#include "base/small_vector.hpp"
#include "runtime/view_access.hpp"

namespace ulna {
namespace {

/// Enough for all but the longest concatenations.
using Borrowed = SmallVector<Tensor, 24>;

template <class Byte>
Borrowed borrow_all(std::span<TensorHandle* const> handles) {
  Borrowed tensors;
  for (const TensorHandle* handle : handles) {
    const TensorInfo& info = handle->info();
    tensors.push_back(Tensor::borrow(info, std::span<Byte>(host_address(handle), info.bytes())));
  }
  return tensors;
}

class PlainWorkload final : public Workload {
 public:
  PlainWorkload(Op op, std::string kernel) : op_(std::move(op)), kernel_(std::move(kernel)) {}

  WorkloadTraits traits() const override { return {.kernel = kernel_}; }

  void run(const Operands& operands) const override {
    op_.evaluate(operands.context, borrow_all<const std::byte>(operands.inputs),
                 borrow_all<std::byte>(operands.outputs));
  }

 private:
  Op op_;
  std::string kernel_;
};

}  // namespace

std::unique_ptr<Workload> make_plain_workload(const NodeView& node, std::string kernel) {
  return std::make_unique<PlainWorkload>(node_of(node).op, std::move(kernel));
}

std::vector<OperatorVersion> all_operators() {
  std::vector<OperatorVersion> all;
  for (const Op& op : Op::all()) all.push_back({std::string(op.kind()), op.newest_version()});
  return all;
}

}  // namespace ulna

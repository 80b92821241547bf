#include <cstring>
#include <vector>

#include "backends/cpu/loops.hpp"
#include "backends/cpu/rules.hpp"
#include "base/tensor_info.hpp"
#include "ops/support/indices.hpp"

namespace ulna::cpu {
namespace {

class View final : public CpuWorkload {
 public:
  View(const StridedCopy& copy, int64_t offset) : copy_(copy), offset_(offset) {
    traits_.kernel = copy.transposes() ? "transpose" : "copy";
  }

 private:
  void compute(const Operands& operands) const override {
    copy_(operands.context, data_of(operands.inputs[0]) + offset_, data_of(operands.outputs[0]));
  }

  StridedCopy copy_;
  int64_t offset_;
};

class Concat final : public CpuWorkload {
 public:
  Concat(const op::Concat& op, const NodeView& node, const Target& target) {
    traits_.kernel = "copy";
    const Shape strides = dense_byte_strides(node.output_info());
    int64_t offset = 0;
    for (size_t i = 0; i < node.input_count(); ++i) {
      const TensorInfo& input = node.input_info(i);
      const StridedCopy copy(input.shape, dense_byte_strides(input), strides, size_of(input.type),
                             target);
      pieces_.push_back({copy, offset});
      offset += input.shape[op.axis] * strides[op.axis];
    }
  }

 private:
  struct Piece {
    StridedCopy copy;
    int64_t offset;
  };

  void compute(const Operands& operands) const override {
    for (size_t i = 0; i < pieces_.size(); ++i) {
      pieces_[i].copy(operands.context, data_of(operands.inputs[i]),
                      data_of(operands.outputs[0]) + pieces_[i].offset);
    }
  }

  std::vector<Piece> pieces_;
};

class Pad final : public CpuWorkload {
 public:
  Pad(const op::Pad& op, const NodeView& node, const Target& target)
      : element_bytes_(size_of(node.input_info().type)),
        bytes_(node.output_info().bytes()),
        copy_(node.input_info().shape, dense_byte_strides(node.input_info()),
              dense_byte_strides(node.output_info()), element_bytes_, target) {
    traits_.kernel = "pad";
    const Shape strides = dense_byte_strides(node.output_info());
    for (int axis = 0; axis < strides.rank(); ++axis) offset_ += op.before[axis] * strides[axis];
  }

 private:
  void compute(const Operands& operands) const override {
    std::byte* to = data_of(operands.outputs[0]);
    std::memcpy(to, data_of(operands.inputs[1]), element_bytes_);
    // Doubles the filled part, until it would outgrow the cache.
    for (size_t filled = element_bytes_; filled < bytes_;) {
      const size_t more = std::min({filled, bytes_ - filled, size_t{8} << 10});
      std::memcpy(to + filled, to, more);
      filled += more;
    }
    copy_(operands.context, data_of(operands.inputs[0]), to + offset_);
  }

  size_t element_bytes_;
  size_t bytes_;
  StridedCopy copy_;
  int64_t offset_ = 0;
};

class Gather final : public CpuWorkload {
 public:
  Gather(const op::Gather& op, const NodeView& node, const Target& /*target*/)
      : wide_(node.input_info(1).type == DataType::int64) {
    traits_.kernel = "gather";
    const Shape& data = node.input_info().shape;
    const Shape& indices = node.input_info(1).shape;
    batches_ = data.elements(0, op.batch_axes);
    outer_ = data.elements(op.batch_axes, op.axis);
    extent_ = data[op.axis];
    slice_bytes_ = dense_byte_strides(node.input_info())[op.axis];
    count_ = indices.elements(op.batch_axes, indices.rank());
  }

 private:
  void compute(const Operands& operands) const override {
    wide_ ? gather<int64_t>(operands) : gather<int32_t>(operands);
  }

  template <class Index>
  void gather(const Operands& operands) const {
    const std::span indices(data_of<const Index>(operands.inputs[1]), batches_ * count_);
    for (const int64_t index : indices) op::checked_index(index, extent_);
    const std::byte* from = data_of(operands.inputs[0]);
    std::byte* to = data_of(operands.outputs[0]);
    for (int64_t table = 0; table < batches_ * outer_; ++table, from += extent_ * slice_bytes_) {
      for (const int64_t index : indices.subspan(table / outer_ * count_, count_)) {
        const std::byte* slice = from + (index < 0 ? index + extent_ : index) * slice_bytes_;
        // The commonest short slice, as a move rather than a call.
        slice_bytes_ == 4 ? std::memcpy(to, slice, 4) : std::memcpy(to, slice, slice_bytes_);
        to += slice_bytes_;
      }
    }
  }

  bool wide_;
  int64_t batches_;
  int64_t outer_;
  int64_t extent_;
  int64_t slice_bytes_;
  int64_t count_;
};

WorkloadPointer make(const op::View& op, const NodeView& node, const Target& target) {
  const auto size = static_cast<int64_t>(size_of(node.input_info().type));
  auto [offset, strides] = addressing_of(op, node.input_info().shape);
  for (int64_t& stride : strides) stride *= size;
  const StridedCopy copy(op.shape, strides, dense_byte_strides(node.output_info()), size, target);
  return std::make_unique<View>(copy, offset * size);
}

WorkloadPointer make(const op::Reshape& /*op*/, const NodeView& node, const Target& target) {
  const Shape bytes{static_cast<int64_t>(node.input_info().bytes())};
  return std::make_unique<View>(StridedCopy(bytes, {1}, {1}, 1, target), 0);
}

}  // namespace

Rules movement_rules() {
  return {rule_for<op::View>(make), rule_for<op::Reshape>(make),
          rule_for<op::Concat>(construct<Concat>), rule_for<op::Pad>(construct<Pad>),
          rule_for<op::Gather>(construct<Gather>)};
}

}  // namespace ulna::cpu

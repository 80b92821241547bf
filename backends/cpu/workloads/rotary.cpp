#include <array>

#include "backends/cpu/loops.hpp"
#include "backends/cpu/rules.hpp"

namespace ulna::cpu {
namespace {

class Rotary final : public CpuWorkload {
 public:
  Rotary(const op::Rotary& op, const NodeView& node, const Target& target)
      : rotate_(target.kernels->attention.rotate) {
    const Shape& shape = node.input_info().shape;
    const Shape& angles = node.input_info(1).shape;
    Shape rows = shape;
    rows[3] = 1;
    Shape pairs = shape;
    pairs[3] = angles[3];
    loops_ = Loops(rows, std::array{dense_strides(shape), broadcast_strides(angles, pairs)});
    rows_ = loops_.take_innermost();
    rotation_ = {.from_stride = rows_.strides[0],
                 .to_stride = rows_.strides[0],
                 .angle_stride = rows_.strides[1],
                 .depth = shape[3],
                 .pairs = angles[3],
                 .adjacent = op.adjacent_pairs};
    threads_ = target.threads_for(static_cast<double>(shape.elements()) / 4);
    traits_ = {.kernel = "rotary", .in_place = {0}};
  }

 private:
  void compute(const Operands& operands) const override {
    loops_.for_each_block(operands.context, threads_, rows_, 1,
                          [&](const Loops::Offsets& offsets, int64_t rows) {
                            kernels::Rotation rotation = rotation_;
                            rotation.from = data_of<float>(operands.inputs[0]) + offsets[0];
                            rotation.to = data_of<float>(operands.outputs[0]) + offsets[0];
                            rotation.cos = data_of<float>(operands.inputs[1]) + offsets[1];
                            rotation.sin = data_of<float>(operands.inputs[2]) + offsets[1];
                            rotation.rows = rows;
                            rotate_(rotation);
                          });
  }

  void (*rotate_)(const kernels::Rotation&);
  Loops loops_;
  Loops::Axis rows_;
  kernels::Rotation rotation_;
};

Support check(const op::Rotary& /*op*/, const NodeView& node) {
  return if_type(node.input_info().type == DataType::float32, node.input_info());
}

}  // namespace

Rules rotary_rules() {
  return {rule_for<op::Rotary>(construct<Rotary>, check)};
}

}  // namespace ulna::cpu

#include <algorithm>
#include <array>

#include "backends/cpu/kernels/pooling.hpp"
#include "backends/cpu/rules.hpp"

namespace ulna::cpu {
namespace {

class OverlapAdd final : public CpuWorkload {
 public:
  OverlapAdd(const op::OverlapAdd& op, const NodeView& node, const Target& target)
      : kernel_(target.kernels->pooling.overlap_add), planes_(node.input_info().shape[0]) {
    const Window& window = op.window;
    for (int axis = 0; axis < window.rank(); ++axis) {
      axes_[axes_.size() - window.rank() + axis] = {window.size[axis],
                                                    window.stride[axis],
                                                    window.dilation[axis],
                                                    window.pad_before[axis],
                                                    node.input_info().shape[axis + 2],
                                                    node.output_info().shape[axis + 1]};
    }
    threads_ = target.threads_for(static_cast<double>(node.input_info().shape.elements()) / 2);
    traits_.kernel = "overlap add";
  }

 private:
  /// The places at which one tap falls on the plane, and the index there of the first.
  struct Landing {
    int64_t first;
    int64_t count;
    int64_t index;
  };

  struct Axis {
    int64_t size = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t padding = 0;
    int64_t places = 1;
    int64_t extent = 1;

    Landing landing(int64_t tap) const {
      const int64_t offset = tap * dilation - padding;
      const int64_t first = std::max<int64_t>(-floor_div(offset, stride), 0);
      const int64_t end = std::min(floor_div(extent - 1 - offset, stride) + 1, places);
      return {first, std::max<int64_t>(end - first, 0), first * stride + offset};
    }
  };

  void compute(const Operands& operands) const override {
    const auto& [depth, rows, columns] = axes_;
    const int64_t pixels = depth.extent * rows.extent * columns.extent;
    const int64_t column_elements = depth.size * rows.size * columns.size * places();
    parallel_for(operands.context, threads_, planes_, [&](int64_t plane, int /*worker*/) {
      float* to = data_of<float>(operands.outputs[0]) + plane * pixels;
      std::fill_n(to, pixels, 0.0F);
      add_taps(data_of<float>(operands.inputs[0]) + plane * column_elements, to);
    });
  }

  int64_t places() const { return axes_[0].places * axes_[1].places * axes_[2].places; }

  void add_taps(const float* from, float* to) const {
    const auto& [depth, rows, columns] = axes_;
    kernels::Overlap overlap{.from_stride = columns.places,
                             .to_stride = rows.stride * columns.extent,
                             .step = columns.stride};
    for (int64_t line = 0; line < depth.size * rows.size; ++line) {
      const Landing z = depth.landing(line / rows.size);
      const Landing y = rows.landing(line % rows.size);
      for (int64_t tap = 0; tap < columns.size; ++tap, from += places()) {
        const Landing x = columns.landing(tap);
        overlap.rows = y.count;
        overlap.columns = x.count;
        for (int64_t i = 0; i < z.count && y.count * x.count > 0; ++i) {
          const int64_t layer = z.index + i * depth.stride;
          overlap.from = from + ((z.first + i) * rows.places + y.first) * columns.places + x.first;
          overlap.to = to + (layer * rows.extent + y.index) * columns.extent + x.index;
          kernel_(overlap);
        }
      }
    }
  }

  void (*kernel_)(const kernels::Overlap&);
  int64_t planes_;
  /// A window of lower rank leaves the first ones as they are.
  std::array<Axis, 3> axes_{};
};

WorkloadPointer make(const op::OverlapAdd& op, const NodeView& node, const Target& target) {
  if (node.input_info().type != DataType::float32) return make_plain(node);
  return std::make_unique<OverlapAdd>(op, node, target);
}

}  // namespace

Rules overlap_add_rules() {
  return {rule_for<op::OverlapAdd>(make)};
}

}  // namespace ulna::cpu

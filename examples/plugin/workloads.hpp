#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include <ulna/backend/graph_view.hpp>
#include <ulna/backend/layout.hpp>
#include <ulna/backend/workload.hpp>

#include "memory.hpp"

namespace padded {

/// Applies the bounds that a node puts on its result, such as those of a fused ReLU.
inline float bounded(float value, const ulna::Bounds& bounds) {
  return std::clamp(value, static_cast<float>(bounds.min), static_cast<float>(bounds.max));
}

class Add final : public ulna::Workload {
 public:
  explicit Add(const ulna::Bounds& bounds) : bounds_(bounds) {}

  ulna::WorkloadTraits traits() const override { return {.kernel = "add", .in_place = {0, 1}}; }

  void run(const ulna::Operands& operands) const override {
    const Handle& output = on_device(operands.outputs[0]);
    const int64_t width = output.shape().back();
    const int64_t rows = output.shape().elements() / width;
    for (int64_t row = 0; row < rows; ++row) {
      const float* a = on_device(operands.inputs[0]).row(row);
      const float* b = on_device(operands.inputs[1]).row(row);
      for (int64_t i = 0; i < width; ++i) output.row(row)[i] = bounded(a[i] + b[i], bounds_);
    }
  }

 private:
  ulna::Bounds bounds_;
};

/// A depthwise convolution as the device's compiler leaves it. It keeps nothing of the node's view.
struct DepthwiseProgram {
  explicit DepthwiseProgram(const ulna::NodeView& conv) : op(*conv.as<ulna::op::Conv>()) {
    const int64_t channels = op.groups;
    const ulna::Shape& size = op.window.size;
    const ulna::Tensor stored = conv.input(1).constant();
    const ulna::TensorInfo channels_first{stored.type(), {1, channels, size[0], size[1]}};
    weights = ulna::convert_depthwise(ulna::Tensor::borrow(channels_first, stored.bytes()),
                                      ulna::DepthwiseLayout::channels_first,
                                      ulna::DepthwiseLayout::channels_last, 1);
    bias = conv.input_count() > 2 ? conv.input(2).constant().clone()
                                  : ulna::Tensor(ulna::DataType::float32, {channels});
  }

  ulna::op::Conv op;
  /// [1, H, W, C]
  ulna::Tensor weights;
  ulna::Tensor bias;
};

class Depthwise final : public ulna::Workload {
 public:
  explicit Depthwise(std::shared_ptr<const DepthwiseProgram> program)
      : program_(std::move(program)) {}

  ulna::WorkloadTraits traits() const override { return {.kernel = "depthwise"}; }

  void run(const ulna::Operands& operands) const override {
    const Handle& output = on_device(operands.outputs[0]);
    const ulna::Shape& shape = output.shape();
    int64_t row = 0;
    for (int64_t image = 0; image < shape[0]; ++image) {
      for (int64_t y = 0; y < shape[1]; ++y) {
        for (int64_t x = 0; x < shape[2]; ++x) {
          const std::span<float> pixel(output.row(row++), shape[3]);
          compute_pixel(on_device(operands.inputs[0]), image, y, x, pixel);
        }
      }
    }
  }

 private:
  void compute_pixel(const Handle& input, int64_t image, int64_t y, int64_t x,
                     std::span<float> pixel) const {
    const DepthwiseProgram& program = *program_;
    const ulna::Window& window = program.op.window;
    const int64_t height = input.shape()[1];
    const int64_t width = input.shape()[2];
    std::ranges::copy(program.bias.values<float>(), pixel.begin());

    const float* weights = program.weights.values<float>().data();
    for (int64_t i = 0; i < window.size[0]; ++i) {
      const int64_t from_y = y * window.stride[0] + i * window.dilation[0] - window.pad_before[0];
      for (int64_t j = 0; j < window.size[1]; ++j, weights += pixel.size()) {
        const int64_t from_x = x * window.stride[1] + j * window.dilation[1] - window.pad_before[1];
        if (from_y < 0 || from_y >= height || from_x < 0 || from_x >= width) continue;
        const float* values = input.row((image * height + from_y) * width + from_x);
        for (size_t c = 0; c < pixel.size(); ++c) pixel[c] += values[c] * weights[c];
      }
    }
    for (float& value : pixel) value = bounded(value, program.op.bounds);
  }

  std::shared_ptr<const DepthwiseProgram> program_;
};

}  // namespace padded

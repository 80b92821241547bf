// Convolutions and matrix products. Their weights and bias are inputs, or before release 22.08
// constants that the layer holds. Either way they are operands 1 and 2.

#include <algorithm>
#include <cmath>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/arm_nn/layers/windows.hpp"
#include "formats/arm_nn/rules.hpp"
#include "formats/common/accumulator.hpp"
#include "formats/common/volumes.hpp"

namespace ulna::arm_nn {
namespace {

/// The operands of a product, as integers if the core can take them so, and otherwise as floats.
class Factors {
 public:
  /// `weights` are operand 1, rearranged so that their first axis is the output's channels.
  Factors(const LayerNode& node, Term input, Term weights)
      : x_(input), weights_(weights), result_(node.encoding()) {
    const int64_t channels = weights.extent(0);
    const std::vector<float>& scales = node.declared(1).scales;
    if (scales.size() > 1 && is_integer(weights.type())) {
      check_model(std::ssize(scales) == channels, "its weights have {} scales for {} channels",
                  scales.size(), channels);
      weights_ = weights.relabel({scales, std::vector<int32_t>(channels), 0});
    }
    const bool has_bias = node.descriptor["has_bias"] != 0;
    if (has_bias) bias_ = node.stored(2).flatten();
    if (suits_integers() && (!has_bias || bias_joins_sums(node.declared(2).scales))) return;

    x_ = to_value(x_).cast(DataType::float32);
    weights_ = to_value(weights_).cast(DataType::float32);
    result_ = {DataType::float32};
    if (!has_bias) return;
    const std::vector<float>& steps = node.declared(2).scales;
    const bool is_scaled = bias_.type() == DataType::int32 && steps.front() != 0;
    bias_ = to_value(bias_).cast(DataType::float32);
    if (is_scaled) bias_ = bias_ * bias_.constant(Tensor({std::ssize(steps)}, steps));
  }

  Term convolve(const Op& op) const {
    return lower::convolve_by_planes(op, x_, weights_, [&](const Op& planar, Term x, Term weights) {
      return lower::apply_without_wrapping(planar, x, weights, bias_, result_);
    });
  }

  Term multiply() const {
    return lower::apply_without_wrapping(op::MatMul{true}, x_, weights_, bias_, result_);
  }

 private:
  bool suits_integers() const {
    return x_.quantization() && weights_.quantization() && is_8_bit(x_.type()) &&
           is_8_bit(weights_.type()) && result_.type == x_.type();
  }

  bool bias_joins_sums(const std::vector<float>& steps) const {
    const std::span<const float> scales = weights_.quantization().scales();
    if (bias_.type() != DataType::int32 || steps.size() != scales.size()) return false;
    return std::ranges::equal(steps, scales, [&](float step, float scale) {
      return std::abs(step / (scale * x_.quantization().scale()) - 1) < 1e-5;
    });
  }

  Term x_;
  Term weights_;
  Term bias_;
  Encoding result_;
};

Term filter_of(const LayerNode& node, int rank) {
  const Term weights = node.stored(1);
  lower::require_rank(weights.shape(), rank, "the weights");
  return weights;
}

Window window_for(const LayerNode& node, Term weights) {
  const Shape shape = weights.shape();
  return window_of(node.descriptor, Shape(std::span(shape.begin() + 1, shape.end() - 1)));
}

/// `weights` are [outputs, window..., inputs of a group].
Term convolve(const LayerNode& node, Term weights) {
  const Term x = node.channels_last(node.stored(0));
  const op::Conv op{window_for(node, weights),
                    std::max<int64_t>(x.extent(-1) / weights.extent(-1), 1)};
  return node.own_layout(Factors(node, x, weights).convolve(op));
}

Term convolution_2d(const LayerNode& node) {
  return convolve(node, node.channels_last(filter_of(node, 4)));
}

Term convolution_3d(const LayerNode& node) {
  return convolve(node, filter_of(node, 5).move_axis(-1, 0));
}

Term depthwise_convolution(const LayerNode& node) {
  const Term weights = filter_of(node, 4);
  const Extent channels = node.channels_last(node.stored(0)).extent(-1);
  if (node.input_count() == 1 && node.network().has_old_depthwise_weights &&
      weights.extent(1) == channels) {
    return convolve(node,
                    weights.move_axis(0, 1).reshape({-1, weights.extent(2), weights.extent(3), 1}));
  }
  check_model(weights.extent(0) == 1, "its weights are {}, but must be [1, H, W, outputs]",
              weights.shape());
  return convolve(node, weights.transpose({3, 1, 2, 0}));
}

Term transposed_convolution(const LayerNode& node) {
  const Term x = node.channels_last(node.stored(0));
  const Term weights = node.channels_last(filter_of(node, 4));
  lower::require_rank(x.shape(), 4, "the input");
  op::TransposedConv op{window_for(node, weights)};
  // A file has no other place for an output's shape that the user chose.
  const Declaration& result = node.declared_output();
  for (int axis = 0; axis < 2 && is_settled(result) && result.info.shape.rank() == 4; ++axis) {
    const Extent whole = (x.extent(axis + 1) - 1) * op.window.stride[axis] + op.window.size[axis];
    op.window.pad_after[axis] = whole - op.window.pad_before[axis] -
                                result.info.shape[axis + (node.is_channels_first() ? 2 : 1)];
  }
  return node.own_layout(Factors(node, x, weights).convolve(op));
}

Term fully_connected(const LayerNode& node) {
  Term weights = filter_of(node, 2);
  if (node.descriptor["transposes"] == 0) weights = weights.transpose({1, 0});
  return Factors(node, node.stored(0).reshape({-1, weights.extent(1)}), weights).multiply();
}

Term batch_matmul(const LayerNode& node) {
  // In channels-last, the matrices are the two axes before the channels.
  const auto is_channels_last = [&](std::string_view field) {
    const auto layout = static_cast<Layout>(node.descriptor[field]);
    return layout == Layout::nhwc || layout == Layout::ndhwc;
  };
  const auto matrices = [&](int index, std::string_view layout, std::string_view transposes) {
    const Term x = is_channels_last(layout) ? node.real(index).move_axis(-1, -3) : node.real(index);
    return node.descriptor[transposes] != 0 ? x.move_axis(-1, -2) : x;
  };
  const Term y = matrices(0, "x_layout", "transposes_x")
                     .apply(op::MatMul{}, {matrices(1, "y_layout", "transposes_y")});
  return is_channels_last("x_layout") ? y.move_axis(-3, -1) : y;
}

void check_batch_matmul(const Descriptor& descriptor) {
  check_supported(descriptor["adjoint_x"] == 0 && descriptor["adjoint_y"] == 0,
                  "adjoints, which are adjugates in Arm NN");
  require_code(descriptor, "x_layout", 4);
  require_code(descriptor, "y_layout", 4);
}

}  // namespace

std::vector<Rule> product_rules() {
  constexpr std::string_view planar =
      "left right top bottom stride_x stride_y dilation_x=1 dilation_y=1 has_bias:b layout:b=1";
  return {
      Rule{Kind::batch_matmul, "BatchMatMul", batch_matmul,
           "transposes_x:b transposes_y:b adjoint_x:b adjoint_y:b x_layout:b=1 y_layout:b=1"}
          .checked(check_batch_matmul),
      {Kind::convolution_2d, "Convolution2d", convolution_2d, planar, 2},
      {Kind::convolution_3d, "Convolution3d", convolution_3d,
       "left right top bottom front back stride_x stride_y stride_z dilation_x=1 dilation_y=1 "
       "dilation_z=1 has_bias:b layout:b=2"},
      {Kind::depthwise_convolution, "DepthwiseConvolution2d", depthwise_convolution, planar, 2},
      {Kind::fully_connected, "FullyConnected", fully_connected,
       "has_bias:b transposes:b has_constant_weights:b=1", 2},
      {Kind::transposed_convolution, "TransposeConvolution2d", transposed_convolution,
       "left right top bottom stride_x stride_y has_bias:b layout:b=1", 2},
  };
}

}  // namespace ulna::arm_nn

#include <array>

#include "base/fail.hpp"
#include "formats/onnx/operators.hpp"
#include "formats/onnx/operators/products.hpp"

// Operators that ONNX Runtime's optimisers make out of several others. The passes fuse them again.

namespace ulna::onnx {
namespace {

using FusedActivation = std::function<Term(Term)>;

/// `parameters` are those that the node states, in order. None has a default.
FusedActivation read_activation(NodeReader& node, std::vector<double> parameters) {
  struct Kind {
    FusedActivation apply;
    size_t parameters = 0;
  };
  const size_t stated = parameters.size();
  parameters.resize(2);
  const auto alpha = static_cast<float>(parameters[0]);
  const auto beta = static_cast<float>(parameters[1]);
  const auto unary = [=](UnaryKind kind) -> FusedActivation {
    return [op = op::Unary{kind, alpha, beta}](Term x) { return x.apply(op); };
  };
  const Kind kind = node.choice<Kind>(
      "activation", {{"", {[](Term x) { return x; }}},
                     {"Relu", {[](Term x) { return x.clamp({.min = 0}); }}},
                     {"Clip", {[=](Term x) { return x.clamp({alpha, beta}); }, 2}},
                     {"Elu", {unary(UnaryKind::elu), 1}},
                     {"HardSigmoid", {unary(UnaryKind::hard_sigmoid), 2}},
                     {"HardSwish", {unary(UnaryKind::hard_swish)}},
                     {"LeakyRelu", {unary(UnaryKind::leaky_relu), 1}},
                     {"Sigmoid", {unary(UnaryKind::sigmoid)}},
                     {"Silu", {unary(UnaryKind::swish)}},
                     {"Softplus", {unary(UnaryKind::softplus)}},
                     {"Tanh", {unary(UnaryKind::tanh)}}});
  check_model(stated >= kind.parameters, "its activation needs {} parameters, but has {}",
              kind.parameters, stated);
  return kind.apply;
}

/// Runs `first` on up to three inputs, adds any fourth, and activates the sum.
Lower activated(Lower first, FusedActivation activation) {
  return [first = std::move(first), activation = std::move(activation)](const OnnxNode& c) {
    return activation(first(c.inner({c.input(0), c.input(1), c.optional(2)})) + c.optional(3));
  };
}

Lower fused_conv(NodeReader& node) {
  return activated(read_as("Conv", node), read_activation(node, node.reals("activation_params")));
}

Lower fused_gemm(NodeReader& node) {
  std::vector<double> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta"}) {
    if (!node.has(name)) break;
    parameters.push_back(node.real(name));
  }
  return activated(read_as("Gemm", node), read_activation(node, std::move(parameters)));
}

Lower nhwc_conv(NodeReader& node) {
  return [conv = read_as("Conv", node)](const OnnxNode& c) {
    const Term x = c.input(0).move_axis(-1, 1);
    return conv(c.inner({x, c.input(1).move_axis(-1, 1), c.optional(2)})).move_axis(1, -1);
  };
}

Term gemm_fast_gelu(const OnnxNode& c) {
  return multiply_matrices({c.input(0), c.input(1), c.optional(2)}).apply(UnaryKind::gelu_tanh);
}

Term bias_add(const OnnxNode& c) {
  return c.input(0) + c.input(1) + c.input(2);
}

Term bias_split_gelu(const OnnxNode& c) {
  const Term x = c.input(0) + c.input(1);
  const int64_t half = x.extent(-1) / 2;
  return x.slice(-1, 0, half) * x.slice(-1, half, half).apply(UnaryKind::gelu);
}

/// With a residual and a bias, this is SkipGroupNorm.
Lower group_norm(NodeReader& node) {
  const int64_t groups = node.positive("groups");
  const float epsilon = node.real("epsilon", 1e-5F);
  const bool gated = node.flag("activation");
  const int channel_axis = node.flag("channels_last", true) ? -1 : 1;
  return [=](const OnnxNode& c) {
    Term x = c.input(0).move_axis(channel_axis, 1);
    if (c.has_input(3)) {
      const Term skip = c.input(3);
      x = x + (skip.rank() == 2 ? skip.unsqueeze(2).unsqueeze(2) : skip.move_axis(channel_axis, 1));
    }
    if (c.has_input(4)) x = x + c.input(4).along(1, x.rank());
    if (c.has_output(1)) c.set_output(1, x.move_axis(1, channel_axis));

    const auto affine = [&](int index) { return c.input(index).cast(x.type()).along(1, x.rank()); };
    const Term rows =
        x.reshape({x.extent(0), groups, -1}).apply(op::Normalize{Axes::only(2), epsilon});
    const Term y = (rows.reshape(x.shape()) * affine(1) + affine(2)).move_axis(1, channel_axis);
    return gated ? y.apply(UnaryKind::swish) : y;
  };
}

}  // namespace

std::span<const Operator> contrib_fused_operators() {
  static constexpr auto operators = std::to_array<Operator>({
      {"com.microsoft:BiasAdd", 1, takes(3), plain<bias_add>},
      {"com.microsoft:BiasSplitGelu", 1, takes(2), plain<bias_split_gelu>},
      {"com.microsoft:FusedConv", 1, takes(2, 4), fused_conv},
      {"com.microsoft:FusedGemm", 1, takes(2, 3), fused_gemm},
      {"com.microsoft:GemmFastGelu", 1, takes(2, 3), plain<gemm_fast_gelu>},
      {"com.microsoft:GroupNorm", 1, takes(3), group_norm},
      {"com.microsoft:NhwcConv", 1, takes(2, 3), nhwc_conv},
      {"com.microsoft:SkipGroupNorm", 1, takes(4, 5).gives(2), group_norm},
  });
  return operators;
}

}  // namespace ulna::onnx


#include "base/fail.hpp"
#include "formats/onnx/operators/products.hpp"
#include "formats/onnx/rules.hpp"

// Operators that ONNX Runtime's optimisers make out of several others. The passes fuse them again.

namespace ulna::onnx {
namespace {

using FusedActivation = std::function<Term(Term)>;

/// `parameters` are those that the node states, in order. None has a default.
FusedActivation read_activation(NodeReader& reader, std::vector<double> parameters) {
  struct Known {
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
  const Known kind = reader.choice<Known>(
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
  return [first = std::move(first), activation = std::move(activation)](const OnnxNode& node) {
    return activation(first(node.inner({node.input(0), node.input(1), node.optional(2)})) +
                      node.optional(3));
  };
}

Lower fused_conv(NodeReader& reader) {
  return activated(read_as("Conv", reader),
                   read_activation(reader, reader.reals("activation_params")));
}

Lower fused_gemm(NodeReader& reader) {
  std::vector<double> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta"}) {
    if (!reader.has(name)) break;
    parameters.push_back(reader.real(name));
  }
  return activated(read_as("Gemm", reader), read_activation(reader, std::move(parameters)));
}

Lower nhwc_conv(NodeReader& reader) {
  return [conv = read_as("Conv", reader)](const OnnxNode& node) {
    const Term x = node.input(0).move_axis(-1, 1);
    return conv(node.inner({x, node.input(1).move_axis(-1, 1), node.optional(2)})).move_axis(1, -1);
  };
}

Term gemm_fast_gelu(const OnnxNode& node) {
  return multiply_matrices({node.input(0), node.input(1), node.optional(2)})
      .apply(UnaryKind::gelu_tanh);
}

Term bias_add(const OnnxNode& node) {
  return node.input(0) + node.input(1) + node.input(2);
}

Term bias_split_gelu(const OnnxNode& node) {
  const Term x = node.input(0) + node.input(1);
  const int64_t half = x.extent(-1) / 2;
  return x.slice(-1, 0, half) * x.slice(-1, half, half).apply(UnaryKind::gelu);
}

/// With a residual and a bias, this is SkipGroupNorm.
Lower group_norm(NodeReader& reader) {
  const int64_t groups = reader.positive("groups");
  const float epsilon = reader.real("epsilon", 1e-5F);
  const bool gated = reader.flag("activation");
  const int channel_axis = reader.flag("channels_last", true) ? -1 : 1;
  return [=](const OnnxNode& node) {
    Term x = node.input(0).move_axis(channel_axis, 1);
    if (node.has_input(3)) {
      const Term skip = node.input(3);
      x = x + (skip.rank() == 2 ? skip.unsqueeze(2).unsqueeze(2) : skip.move_axis(channel_axis, 1));
    }
    if (node.has_input(4)) x = x + node.input(4).along(1, x.rank());
    if (node.has_output(1)) node.set_output(1, x.move_axis(1, channel_axis));

    const auto affine = [&](int index) {
      return node.input(index).cast(x.type()).along(1, x.rank());
    };
    const Term rows =
        x.reshape({x.extent(0), groups, -1}).apply(op::Normalize{Axes::only(2), epsilon});
    const Term y = (rows.reshape(x.shape()) * affine(1) + affine(2)).move_axis(1, channel_axis);
    return gated ? y.apply(UnaryKind::swish) : y;
  };
}

}  // namespace

std::vector<Rule> contrib_fused_rules() {
  return {
      {"com.microsoft:BiasAdd", 1, takes(3), plain<bias_add>},
      {"com.microsoft:BiasSplitGelu", 1, takes(2), plain<bias_split_gelu>},
      {"com.microsoft:FusedConv", 1, takes(2, 4), fused_conv},
      {"com.microsoft:FusedGemm", 1, takes(2, 3), fused_gemm},
      {"com.microsoft:GemmFastGelu", 1, takes(2, 3), plain<gemm_fast_gelu>},
      {"com.microsoft:GroupNorm", 1, takes(3), group_norm},
      {"com.microsoft:NhwcConv", 1, takes(2, 3), nhwc_conv},
      {"com.microsoft:SkipGroupNorm", 1, takes(4, 5).gives(2), group_norm},
  };
}

}  // namespace ulna::onnx

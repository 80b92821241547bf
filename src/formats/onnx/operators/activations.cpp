#include <algorithm>
#include <cmath>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/common/formulas.hpp"
#include "formats/common/indices.hpp"
#include "formats/onnx/rules.hpp"
#include "ops/precision.hpp"

namespace ulna::onnx {
namespace {

Lower unary(const op::Unary& function) {
  return [function](const OnnxNode& node) { return node.input(0).apply(function); };
}

template <UnaryKind kind>
Lower unary(NodeReader& /*reader*/) {
  return unary({kind});
}

/// For a function of several steps, which must round to a 16-bit float only once.
template <class Formula>
Lower formula(Formula function) {
  return [function](const OnnxNode& node) {
    const Term x = node.input(0);
    return function(x.widen()).cast(x.type());
  };
}

Term relu(const OnnxNode& node) {
  const Term x = node.stored(0);
  return x.clamp({.min = static_cast<double>(x.quantization().zero_point())});
}

/// Real limits in the stored units of `x`.
Bounds stored_bounds(Bounds bounds, Term x) {
  const Quantization& quantization = x.quantization();
  if (!quantization) return bounds;
  for (double* limit : {&bounds.min, &bounds.max}) {
    const double steps = std::nearbyint(static_cast<float>(*limit) / quantization.scale());
    *limit = std::clamp(steps + quantization.zero_point(), lowest_value(x.type()),
                        highest_value(x.type()));
  }
  return bounds;
}

Term clip_to(const OnnxNode& node, Bounds bounds) {
  check_model(!std::isnan(bounds.min) && !std::isnan(bounds.max), "a limit is not a number");
  bounds.min = std::min(bounds.min, bounds.max);
  const Term x = node.stored_as_target(0);
  return x.clamp(stored_bounds(bounds, x));
}

Term clip(const OnnxNode& node) {
  const Term low = node.optional(1);
  const Term high = node.optional(2);
  // `Bounds` holds doubles, which can't hold every integer.
  const auto fixed = [](Term limit) {
    return !limit || (limit.is_constant() && is_float(limit.type()));
  };
  if (fixed(low) && fixed(high)) {
    return clip_to(node, {low ? low.number() : -HUGE_VAL, high ? high.number() : HUGE_VAL});
  }
  Term x = node.input(0);
  if (low) x = x.apply(BinaryKind::maximum, low.reshape({}));
  return high ? x.apply(BinaryKind::minimum, high.reshape({})) : x;
}

Lower read_clip(NodeReader& reader) {
  if (reader.version() >= 11) return clip;
  reader.limit_inputs(1);
  const Bounds bounds{reader.real("min", -HUGE_VALF), reader.real("max", HUGE_VALF)};
  return [bounds](const OnnxNode& node) { return clip_to(node, bounds); };
}

Lower leaky_relu(NodeReader& reader) {
  return unary({UnaryKind::leaky_relu, reader.real("alpha", 0.01F)});
}

Lower elu(NodeReader& reader) {
  return unary({UnaryKind::elu, reader.real("alpha", 1)});
}

Lower hard_sigmoid(NodeReader& reader) {
  return unary({UnaryKind::hard_sigmoid, reader.real("alpha", 0.2F), reader.real("beta", 0.5F)});
}

Lower gelu(NodeReader& reader) {
  return unary({reader.choice<UnaryKind>(
      "approximate", {{"none", UnaryKind::gelu}, {"tanh", UnaryKind::gelu_tanh}})});
}

template <UnaryKind kind>
Term biased(const OnnxNode& node) {
  return (node.input(0) + node.optional(1)).apply(kind);
}

Lower swish_with(float alpha) {
  if (alpha == 1) return unary({UnaryKind::swish});
  return formula([alpha](Term x) { return x * (x * alpha).apply(UnaryKind::sigmoid); });
}

Lower swish(NodeReader& reader) {
  return swish_with(reader.real("alpha", 1));
}

/// An activation of the first input, times the second.
template <Lower (*read_gate)(NodeReader&)>
Lower gated(NodeReader& reader) {
  return [gate = read_gate(reader)](const OnnxNode& node) {
    const Term a = node.input(0);
    const Term b = node.input(1);
    check_model(a.shape() == b.shape(), "{} and {} should have one shape", a.shape(), b.shape());
    return (gate(node.inner({a.widen()})) * b.widen()).cast(a.type());
  };
}

template <Term (*function)(Term)>
Lower formula_of(NodeReader& /*reader*/) {
  return formula(function);
}

Lower quick_gelu(NodeReader& reader) {
  return swish_with(reader.real("alpha", 1.702F));
}

Lower selu(NodeReader& reader) {
  const op::Unary inner{UnaryKind::elu, reader.real("alpha", 1.67326319F)};
  const float gamma = reader.real("gamma", 1.05070102F);
  return formula([=](Term x) { return x.apply(inner) * gamma; });
}

Lower celu(NodeReader& reader) {
  const float alpha = reader.real("alpha", 1);
  return formula([alpha](Term x) {
    // Unlike `exp(t) - 1`, an ELU is accurate near 0. For t > 0, it is `-elu(-t) / exp(-t)`.
    const Term exponent = x.clamp({.max = 0}) / std::abs(alpha);
    const Term curve = exponent.apply(op::Unary{UnaryKind::elu, std::abs(alpha)});
    return x.clamp({.min = 0}) + (alpha > 0 ? curve : curve / exponent.apply(UnaryKind::exp));
  });
}

Lower mish(NodeReader& /*reader*/) {
  return formula([](Term x) { return x * x.apply(UnaryKind::softplus).apply(UnaryKind::tanh); });
}

Lower softsign(NodeReader& /*reader*/) {
  return formula([](Term x) { return x / (x.apply(UnaryKind::abs) + 1); });
}

Lower thresholded_relu(NodeReader& reader) {
  const float alpha = reader.real("alpha", 1);
  return formula([alpha](Term x) { return (x > alpha).select(x, x.scalar(0)); });
}

Lower shrink(NodeReader& reader) {
  const float bias = reader.real("bias", 0);
  const float threshold = reader.real("lambd", 0.5F);
  return formula([=](Term x) {
    if (!is_float(x.type())) x = x.cast(DataType::float64);
    return (x < -threshold).select(x + bias, (x > threshold).select(x - bias, x.scalar(0)));
  });
}

Lower affine(NodeReader& reader) {
  const float alpha = reader.real("alpha", 1);
  const float beta = reader.real("beta", 0);
  return formula([=](Term x) { return x * alpha + beta; });
}

Lower scaled_tanh(NodeReader& reader) {
  const float alpha = reader.real("alpha");
  const float beta = reader.real("beta");
  return formula([=](Term x) { return (x * beta).apply(UnaryKind::tanh) * alpha; });
}

Term prelu(const OnnxNode& node) {
  return node.input(0).apply(BinaryKind::prelu, node.input(1));
}

/// Reads the axis of Softmax and its kin. Before opset 13, all the axes from it on count as one.
template <class Function>
Lower along_axis(NodeReader& reader, Function function) {
  const bool flattens = reader.version() < 13;
  const int64_t stated = reader.integer("axis", flattens ? 1 : -1);
  return [=](const OnnxNode& node) {
    const Term x = node.stored(0);
    const int axis = x.axis(stated);
    if (!flattens || axis == x.rank() - 1) return function(node, x, axis);
    const Extents rows{x.shape().elements(0, axis), x.shape().elements(axis, x.rank())};
    return function(node, x.reshape(rows), 1).reshape(x.shape());
  };
}

Lower softmax(NodeReader& reader) {
  return along_axis(reader, [](const OnnxNode& node, Term x, int axis) {
    const std::optional<Encoding> target = node.target_for(x);
    const bool folds = target && is_precise_softmax(x.extent(axis), *target);
    return folds ? x.apply(op::Softmax{axis}, {}, target) : real(x).apply(op::Softmax{axis});
  });
}

Lower log_softmax(NodeReader& reader) {
  return along_axis(reader, [](const OnnxNode& /*node*/, Term x, int axis) {
    return real(x).apply(op::Softmax{.axis = axis, .log = true});
  });
}

Lower hardmax(NodeReader& reader) {
  return along_axis(reader, [](const OnnxNode& /*node*/, Term x, int axis) {
    x = real(x);
    if (x.elements() == 0) return x;
    Term winners = lower::arg_extremum(x, axis, {});
    // Short rows are quicker to copy from a table than to compute.
    if (const Extent length = x.extent(axis);
        axis == x.rank() - 1 && !length.moves() && length <= 16) {
      const Term classes = lower::iota(x.builder(), DataType::int64, length);
      return lower::one_hot(classes, length, 1, x.scalar(1), x.scalar(0)).gather(0, winners);
    }
    // Narrow indices compare faster.
    if (x.extent(axis) <= INT32_MAX) winners = winners.cast(DataType::int32);
    return lower::one_hot(winners, x.extent(axis), axis, x.scalar(1), x.scalar(0));
  });
}

using enum Quantized;

}  // namespace

std::vector<Rule> activation_rules() {
  return {
      {"Abs", 6, takes(1), unary<UnaryKind::abs>, tabulated},
      {"Acos", 7, takes(1), unary<UnaryKind::acos>, tabulated},
      {"Acosh", 9, takes(1), unary<UnaryKind::acosh>, tabulated},
      {"Affine", 1, takes(1), affine, tabulated},
      {"Asin", 7, takes(1), unary<UnaryKind::asin>, tabulated},
      {"Asinh", 9, takes(1), unary<UnaryKind::asinh>, tabulated},
      {"Atan", 7, takes(1), unary<UnaryKind::atan>, tabulated},
      {"Atanh", 9, takes(1), unary<UnaryKind::atanh>, tabulated},
      {"BitwiseNot", 18, takes(1), unary<UnaryKind::bitwise_not>},
      {"Ceil", 6, takes(1), unary<UnaryKind::ceil>, tabulated},
      {"Celu", 12, takes(1), celu, tabulated},
      {"Clip", 6, takes(1, 3), read_clip, commutes},
      {"Cos", 7, takes(1), unary<UnaryKind::cos>, tabulated},
      {"Cosh", 9, takes(1), unary<UnaryKind::cosh>, tabulated},
      {"Elu", 6, takes(1), elu, tabulated},
      {"Erf", 9, takes(1), unary<UnaryKind::erf>, tabulated},
      {"Exp", 6, takes(1), unary<UnaryKind::exp>, tabulated},
      {"Expm1", 29, takes(1), formula_of<lower::expm1>, tabulated},
      {"Floor", 6, takes(1), unary<UnaryKind::floor>, tabulated},
      {"GeGLU", 29, takes(2), gated<gelu>},
      {"Gelu", 20, takes(1), gelu, tabulated},
      {"HardSigmoid", 6, takes(1), hard_sigmoid, tabulated},
      {"HardSwish", 14, takes(1), unary<UnaryKind::hard_swish>, tabulated},
      {"Hardmax", 1, takes(1), hardmax},
      {"LeakyRelu", 6, takes(1), leaky_relu, tabulated},
      {"Log", 6, takes(1), unary<UnaryKind::log>, tabulated},
      {"Log1p", 29, takes(1), formula_of<lower::log1p>, tabulated},
      {"LogSoftmax", 1, takes(1), log_softmax},
      {"Mish", 18, takes(1), mish, tabulated},
      {"Neg", 6, takes(1), unary<UnaryKind::negate>, tabulated},
      {"Not", 1, takes(1), unary<UnaryKind::bitwise_not>},
      {"PRelu", 7, takes(2), plain<prelu>},
      {"Reciprocal", 6, takes(1), unary<UnaryKind::reciprocal>, tabulated},
      {"Relu", 6, takes(1), plain<relu>, commutes},
      {"Round", 11, takes(1), unary<UnaryKind::round>, tabulated},
      {"ScaledTanh", 1, takes(1), scaled_tanh, tabulated},
      {"Selu", 6, takes(1), selu, tabulated},
      {"Shrink", 9, takes(1), shrink, tabulated},
      {"Sigmoid", 6, takes(1), unary<UnaryKind::sigmoid>, tabulated},
      {"Sign", 9, takes(1), unary<UnaryKind::sign>, tabulated},
      {"Sin", 7, takes(1), unary<UnaryKind::sin>, tabulated},
      {"Sinh", 9, takes(1), unary<UnaryKind::sinh>, tabulated},
      {"Softmax", 1, takes(1), softmax},
      {"Softplus", 1, takes(1), unary<UnaryKind::softplus>, tabulated},
      {"Softsign", 1, takes(1), softsign, tabulated},
      {"Sqrt", 6, takes(1), unary<UnaryKind::sqrt>, tabulated},
      {"SwiGLU", 28, takes(2), gated<swish>},
      {"Swish", 24, takes(1), swish, tabulated},
      {"Tan", 7, takes(1), unary<UnaryKind::tan>, tabulated},
      {"Tanh", 6, takes(1), unary<UnaryKind::tanh>, tabulated},
      {"ThresholdedRelu", 1, takes(1), thresholded_relu, tabulated},
      {"com.microsoft:BiasGelu", 1, takes(2), plain<biased<UnaryKind::gelu>>},
      {"com.microsoft:FastGelu", 1, takes(1, 2), plain<biased<UnaryKind::gelu_tanh>>},
      {"com.microsoft:Gelu", 1, takes(1), unary<UnaryKind::gelu>, tabulated},
      {"com.microsoft:QuickGelu", 1, takes(1), quick_gelu, tabulated},
  };
}

}  // namespace ulna::onnx

#include "formats/onnx/operators/quantization.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <ulna/backend/context.hpp>

#include "base/arithmetic.hpp"
#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/onnx/operators.hpp"
#include "formats/onnx/operators/pooling.hpp"
#include "formats/onnx/operators/products.hpp"

namespace ulna::onnx {
namespace {

/// Along axis 0, or none if these aren't constants that a `Quantization` can hold. An omitted
/// zero point is null.
Quantization quantization_of(const Context& context, const Value& scale, const Value* zero_point) {
  const int64_t count = scale.constant ? scale.info.shape.elements() : 0;
  if (count == 0 || scale.info.type != DataType::float32 || scale.info.shape.rank() > 1) return {};
  context.require_room(count, 4 * sizeof(double));
  std::vector<float> scales = scale.tensor(context).to_floats();
  if (!std::ranges::all_of(scales, [](float s) { return std::isnormal(s) && s > 0; })) return {};

  std::vector<int64_t> zero_points(count);
  if (zero_point != nullptr) {
    const TensorInfo& info = zero_point->info;
    if (!zero_point->constant || !is_integer(info.type) || info.shape.elements() != count)
      return {};
    load_elements(info.type, zero_point->constant.get(context).bytes.data(), zero_points);
  }
  return {std::move(scales), {zero_points.begin(), zero_points.end()}, 0};
}

bool can_be_labelled(DataType type) {
  return (is_integer(type) && size_of(type) <= 2) || type == DataType::int32;
}

Term round_into(Term steps, Term zero_point, DataType type) {
  const Term offset = zero_point ? zero_point.cast(steps.type()) : Term();
  return (steps.apply(UnaryKind::round) + offset).cast(type);
}

Scaling::Layout read_layout(NodeReader& node) {
  const int64_t block = node.integer("block_size", 0);
  check_model(block >= 0, "its block_size is {}", block);
  return {.scale = 1, .axis = node.integer("axis", 1), .block = block};
}

Lower dequantize_linear(NodeReader& node) {
  const Scaling scaling(node, read_layout(node));
  return [scaling, stated = node.type("output_dtype")](const OnnxNode& c) {
    const Term y = scaling.dequantize(c, c.input(0));
    const DataType type = stated.value_or(c.input(1).type());
    return type == DataType::float32 && y.quantization() ? y : real(y).cast(type);
  };
}

Lower quantize_linear(NodeReader& node) {
  // This matters only to 8-bit floats, which are refused.
  node.ignore("saturate");
  const std::optional<DataType> precision = node.type("precision");
  check_supported(precision.value_or(DataType::float32) == DataType::float32, "precision = {}",
                  precision.value_or(DataType::float32));
  const ElementType stated{node.integer("output_dtype", 0)};
  const DataType type = stated == ElementType::undefined ? DataType::uint8 : storage_type(stated);
  const ElementType declared = is_4_bit(stated) ? stated : node.operand(2).declared;
  const Bounds range = !is_4_bit(declared)             ? Bounds{}
                       : declared == ElementType::int4 ? Bounds{-8, 7}
                                                       : Bounds{0, 15};
  const Scaling scaling(node, read_layout(node));
  node.quantizes_to = scaling.encoding(type);
  return [=](const OnnxNode& c) {
    const Term x = precision ? c.weights(0).widen() : c.weights(0);
    return scaling.quantize(c, x, type).clamp(range);
  };
}

Term dynamic_quantize_linear(const OnnxNode& c) {
  const DynamicQuantization result = quantize_dynamically(c.input(0));
  c.set_output(1, result.scale);
  c.set_output(2, result.zero_point);
  return result.values;
}

/// A node on plain integers that stands for an operator between DequantizeLinear and
/// QuantizeLinear.
class Wrapped {
 public:
  /// `result` is where the result's scale is. Without one, the result stays in floats.
  Wrapped(NodeReader& node, Lower inner, int result) : inner_(std::move(inner)) {
    if (node.has_input(result)) result_.emplace(node, Scaling::Layout{result});
  }

  /// Adds the input at `index` as an operand. Its scale and zero point follow it.
  Wrapped& scaled(const NodeReader& node, int index, int64_t axis = -1) {
    operands_.push_back({index, Scaling(node, {.scale = index + 1, .axis = axis})});
    return *this;
  }

  Wrapped& unscaled(int index) {
    operands_.push_back({index, std::nullopt});
    return *this;
  }

  /// Adds an optional int32 bias, in units of the product of the first two operands' scales.
  Wrapped& biased(int index, float factor = 1) {
    bias_ = index;
    bias_factor_ = factor;
    return *this;
  }

  Term operator()(const OnnxNode& c) const {
    std::vector<Term> inputs;
    DataType type{};
    for (const auto& [index, scaling] : operands_) {
      inputs.push_back(scaling ? scaling->dequantize(c, c.input(index)) : c.input(index));
      if (scaling) type = c.input(index).type();
    }
    if (bias_ && c.has_input(*bias_)) inputs.push_back(bias(c, inputs[0], inputs[1]));
    if (!result_) return inner_(c.inner(std::move(inputs)));
    return result_->quantize(c, inner_(c.inner(std::move(inputs), result_->encoding(type))), type);
  }

 private:
  struct Input {
    int index;
    std::optional<Scaling> scaling;
  };

  Term bias(const OnnxNode& c, Term x, Term weights) const {
    const Term steps = c.input(*bias_);
    if (bias_factor_ != 1 || !x.quantization() || !weights.quantization() || steps.rank() != 1) {
      const auto scale = [&](int operand) { return c.input(operands_[operand].index + 1).widen(); };
      return steps.cast(DataType::float32) * (scale(0) * scale(1) * bias_factor_);
    }
    const std::span<const float> channels = weights.quantization().scales();
    std::vector<float> scales(channels.begin(), channels.end());
    for (float& scale : scales) scale *= x.quantization().scale();
    return steps.relabel({std::move(scales), std::vector<int32_t>(channels.size()), 0});
  }

  Lower inner_;
  std::vector<Input> operands_;
  std::optional<Scaling> result_;
  std::optional<int> bias_;
  float bias_factor_ = 1;
};

Lower q_linear_conv(NodeReader& node) {
  return Wrapped(node, read_as("Conv", node), 6).scaled(node, 0).scaled(node, 3, 0).biased(8);
}

Lower q_linear_mat_mul(NodeReader& node) {
  return Wrapped(node, read_as("MatMul", node), 6).scaled(node, 0, -2).scaled(node, 3);
}

Lower q_gemm(NodeReader& node) {
  // ONNX Runtime's schema and its kernel disagree about what one of them alone means.
  check_supported(node.has_input(7) == node.has_input(8),
                  "a y_scale or a y_zero_point without the other");
  return Wrapped(node, read_as("Gemm", node), 7)
      .scaled(node, 0)
      .scaled(node, 3, node.flag("transB") ? 0 : 1)
      .biased(6, node.real("alpha", 1));
}

/// For `count` operands that each come with a scale and a zero point, as the result does.
Lower wrap_operands(NodeReader& node, Lower inner, int count) {
  check_model(node.has_input(3 * count), "its input {}, the result's scale, is missing", 3 * count);
  Wrapped wrapped(node, std::move(inner), 3 * count);
  for (int i = 0; i < count; ++i) wrapped.scaled(node, 3 * i);
  return wrapped;
}

/// Reads QLinearName as Name.
Lower read_inner(NodeReader& node, int64_t opset = 13) {
  constexpr std::string_view prefix = "QLinear";
  node.set_version(opset);
  return read_as(node.op_type().substr(prefix.size()), node);
}

template <int count>
Lower q_linear(NodeReader& node) {
  return wrap_operands(node, read_inner(node), count);
}

template <bool global>
Lower q_linear_pool(NodeReader& node) {
  Lower pool = global ? read_inner(node) : read_contrib_average_pool(node);
  if (!node.flag("channels_last")) return wrap_operands(node, std::move(pool), 1);
  const auto channels_last = [pool = std::move(pool)](const OnnxNode& c) {
    return pool(c.inner({c.weights(0).move_axis(-1, 1)}, c.target())).move_axis(1, -1);
  };
  return wrap_operands(node, channels_last, 1);
}

Lower q_linear_softmax(NodeReader& node) {
  const int64_t opset = node.integer("opset");
  // Its own schema makes the last axis the default for every opset, as Softmax does from 13.
  return wrap_operands(node, read_inner(node, node.has("axis") ? opset : 13), 1);
}

Lower q_linear_concat(NodeReader& node) {
  Wrapped wrapped(node, read_as("Concat", node), 0);
  for (int i = 2; i < node.input_count(); i += 3) wrapped.scaled(node, i);
  return wrapped;
}

Lower q_linear_where(NodeReader& node) {
  return Wrapped(node, read_as("Where", node), 7).unscaled(0).scaled(node, 1).scaled(node, 4);
}

Term mat_mul_integer_to_float(const OnnxNode& c) {
  const Term sums =
      multiply_integers_to_floats({c.input(0), c.optional(4)}, {c.input(1), c.optional(5)});
  const Term scale = c.input(2).widen() * c.input(3).widen();
  return (sums * scale).cast(c.input(2).type()) + c.optional(6);
}

Term dynamic_quantize_mat_mul(const OnnxNode& c) {
  const DynamicQuantization a = quantize_dynamically(c.input(0));
  const Term sums =
      multiply_integers_to_floats({a.values, a.zero_point}, {c.input(1), c.optional(3)});
  return sums * (a.scale * c.input(2)) + c.optional(4);
}

}  // namespace

Scaling::Scaling(const NodeReader& node, const Layout& layout)
    : layout_(layout), zero_point_(layout.scale + 1) {
  check_model(node.has_input(layout.scale), "its input {}, a scale, is missing", layout.scale);
  const Value* zero_point =
      node.has_input(zero_point_) ? &node.operand(zero_point_).constant : nullptr;
  // Many nodes may share a long list of scales, so that is read only if the node is lowered.
  const Value& scale = node.operand(layout.scale).constant;
  if (layout.block == 0 && scale.info.shape.elements() == 1)
    known_ = quantization_of(Context(), scale, zero_point);
  if (known_ && zero_point != nullptr) known_type_ = zero_point->info.type;
}

std::optional<Encoding> Scaling::encoding(DataType type) const {
  type = known_type_.value_or(type);
  if (!known_ || !can_be_labelled(type)) return std::nullopt;
  return Encoding{type, known_};
}

Quantization Scaling::label(const OnnxNode& c, Term x) const {
  Quantization quantization = known_;
  if (!quantization && layout_.block == 0) {
    const Value* zero_point =
        c.has_input(zero_point_) ? &c.builder()[c.input(zero_point_)] : nullptr;
    quantization =
        quantization_of(c.builder().context(), c.builder()[c.input(layout_.scale)], zero_point);
  }
  return quantization.per_channel() ? quantization.on_axis(x.axis(layout_.axis)) : quantization;
}

Term Scaling::spread(const OnnxNode& c, int index, Term x) const {
  if (!c.has_input(index)) return {};
  const Term values = c.input(index);
  if (values.elements() == 1) return values.reshape({});
  const int axis = x.axis(layout_.axis);
  if (layout_.block == 0) return values.rank() == 1 ? values.along(axis, x.rank()) : values;
  check_model(values.extent(axis) == ceil_div(x.extent(axis), layout_.block),
              "{} doesn't have one entry for each block of {} in {}", values.shape(), layout_.block,
              x.shape());
  return values.gather(axis, c.iota(x.extent(axis)) / c.integer(layout_.block));
}

Term Scaling::dequantize(const OnnxNode& c, Term x) const {
  if (can_be_labelled(x.type())) {
    if (const Quantization quantization = label(c, x)) return x.relabel(quantization);
  }
  const Term steps = Offset{x, spread(c, zero_point_, x)}.centered();
  return steps.cast(DataType::float32) * spread(c, layout_.scale, x).cast(DataType::float32);
}

Term Scaling::quantize(const OnnxNode& c, Term x, DataType type) const {
  if (c.has_input(zero_point_)) type = c.input(zero_point_).type();
  check_supported(can_be_labelled(type), "quantising to {} is not implemented", type);
  if (const Quantization quantization = label(c, x)) {
    return requantize(x, {type, quantization}).relabel({});
  }
  // Between 16-bit floats, the quotient is rounded to that type first.
  const Term scale = spread(c, layout_.scale, x);
  const DataType precision =
      is_float(scale.type()) && real(x).type() == scale.type() ? scale.type() : DataType::float32;
  const Term steps = real(x).cast(precision) / scale.cast(precision);
  return round_into(steps.widen(), spread(c, zero_point_, x), type);
}

DynamicQuantization quantize_dynamically(Term x) {
  const ValueIds results = x.builder().add_all(op::DynamicQuantize{}, {x});
  return {x.with(results[0]), x.with(results[1]), x.with(results[2])};
}

std::span<const Operator> quantization_operators() {
  static constexpr auto operators = std::to_array<Operator>({
      Operator{"DequantizeLinear", 10, takes(2, 3), dequantize_linear}.except(
          "From integers of 4 to 32 bits"),
      {"DynamicQuantizeLinear", 11, takes(1).gives(3), plain<dynamic_quantize_linear>},
      {"QLinearConv", 10, takes(8, 9), q_linear_conv},
      {"QLinearMatMul", 10, takes(8), q_linear_mat_mul},
      Operator{"QuantizeLinear", 10, takes(2, 3), quantize_linear}.except(
          "To integers of 4, 8 or 16 bits"),
      {"com.microsoft:DequantizeLinear", 1, takes(2, 3), dequantize_linear},
      {"com.microsoft:DynamicQuantizeMatMul", 1, takes(3, 5), plain<dynamic_quantize_mat_mul>},
      {"com.microsoft:MatMulIntegerToFloat", 1, takes(4, 7), plain<mat_mul_integer_to_float>},
      {"com.microsoft:QGemm", 1, takes(6, 9), q_gemm},
      {"com.microsoft:QLinearAdd", 1, takes(2, 8), q_linear<2>},
      {"com.microsoft:QLinearAveragePool", 1, takes(2, 5), q_linear_pool<false>},
      {"com.microsoft:QLinearConcat", 1, takes(5, any_number), q_linear_concat},
      {"com.microsoft:QLinearGlobalAveragePool", 1, takes(5), q_linear_pool<true>},
      {"com.microsoft:QLinearLeakyRelu", 1, takes(2, 5), q_linear<1>},
      {"com.microsoft:QLinearMul", 1, takes(2, 8), q_linear<2>},
      {"com.microsoft:QLinearSigmoid", 1, takes(2, 5), q_linear<1>},
      {"com.microsoft:QLinearSoftmax", 1, takes(2, 5), q_linear_softmax},
      {"com.microsoft:QLinearWhere", 1, takes(9), q_linear_where},
      {"com.microsoft:QuantizeLinear", 1, takes(2, 3), quantize_linear},
  });
  return operators;
}

}  // namespace ulna::onnx

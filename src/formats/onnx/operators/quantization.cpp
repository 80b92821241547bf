#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include <ulna/backend/context.hpp>

#include "base/arithmetic.hpp"
#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/narrow_types.hpp"
#include "formats/onnx/operators/conversions.hpp"
#include "formats/onnx/operators/products.hpp"
#include "formats/onnx/operators/windows.hpp"
#include "formats/onnx/rules.hpp"
#include "graph/block_matrix.hpp"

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

/// A scale and a zero point among a node's inputs. Constant ones become a `Quantization`, and the
/// others stay operands of the same formulas in floats.
class Scaling {
 public:
  /// The zero point follows the scale. Several scales run along `axis`: one for each index, or
  /// else a whole tensor of them with one for each `block` of indices.
  struct Layout {
    int scale = 0;
    int64_t axis = 1;
    int64_t block = 0;
  };

  Scaling(const NodeReader& reader, const Layout& layout)
      : layout_(layout), zero_point_(layout.scale + 1) {
    check_model(reader.has_input(layout.scale), "its input {}, a scale, is missing", layout.scale);
    const Value* zero_point =
        reader.has_input(zero_point_) ? &reader.operand(zero_point_).constant : nullptr;
    // Many nodes may share a long list of scales, so that is read only if the node is lowered.
    const Value& scale = reader.operand(layout.scale).constant;
    if (layout.block == 0 && scale.info.shape.elements() == 1)
      known_ = quantization_of(Context(), scale, zero_point);
    if (known_ && zero_point != nullptr) known_type_ = zero_point->info.type;
  }

  /// Labels the integers `x` so that they stand for floats, or else computes those.
  Term dequantize(const OnnxNode& node, Term x) const {
    if (can_be_labelled(x.type())) {
      if (const Quantization quantization = label(node, x)) return x.relabel(quantization);
    }
    const Term zero_point = spread(node, zero_point_, x);
    // A float holds the differences of narrow integers exactly, and saves a conversion.
    Term steps = x;
    if (zero_point && (size_of(x.type()) <= 2 || is_float(x.type()))) {
      steps = x.cast(DataType::float32) - zero_point.cast(DataType::float32);
    } else if (!is_float(x.type())) {
      steps = Offset{x, zero_point}.centered();
    }
    return steps.cast(DataType::float32) * spread(node, layout_.scale, x).cast(DataType::float32);
  }

  /// The same for a constant matrix that no label suits, in a form that products and gathers can
  /// see through. Empty for any other operands.
  Term dequantize_matrix(const OnnxNode& node, int bits) const {
    const Term x = node.input(0);
    Term scales = node.input(layout_.scale);
    Term zero_points = node.optional(zero_point_);
    if (x.rank() != 2 || !is_8_bit(x.type()) || !x.is_constant() || x.elements() == 0 ||
        !scales.is_constant() || !is_float(scales.type()) || scales.elements() == 1 ||
        label(node, x)) {
      return {};
    }
    if (zero_points && zero_points.shape() != scales.shape()) return {};

    BlockMatrix::Layout layout{bits, layout_.block, x.axis(layout_.axis)};
    if (layout.block == 0) {
      if (scales.rank() != 1) return {};
      scales = scales.along(layout.axis, 2);
      if (zero_points) zero_points = zero_points.along(layout.axis, 2);
      layout.axis = 1 - layout.axis;
      layout.block = x.extent(layout.axis);
    }
    Shape blocks = x.shape();
    blocks[layout.axis] = ceil_div(blocks[layout.axis], layout.block);
    if (scales.shape() != blocks) return {};
    const Term rows = BlockMatrix::of_integers(x, layout, scales, zero_points).dequantize();
    return layout.axis == 1 ? rows : rows.transpose({1, 0});
  }

  /// Plain integers of the zero point's type, or of `type` if there is no zero point.
  Term quantize(const OnnxNode& node, Term x, DataType type) const {
    if (node.has_input(zero_point_)) type = node.input(zero_point_).type();
    check_supported(can_be_labelled(type), "quantising to {} is not implemented", type);
    if (const Quantization quantization = label(node, x)) {
      return requantize(x, {type, quantization}).relabel({});
    }
    return round_into(quotient(node, x), spread(node, zero_point_, x), type);
  }

  /// The same for a result that is a float, and has yet to be rounded.
  Term unrounded(const OnnxNode& node, Term x) const {
    const Term steps = quotient(node, x);
    const Term zero_point = spread(node, zero_point_, x);
    // Adding zero would lose the sign of another.
    return zero_point ? zero_point.equals(0).select(steps, steps + zero_point.cast(steps.type()))
                      : steps;
  }

  /// What `quantize` makes, if that is one scale known at load.
  std::optional<Encoding> encoding(DataType type) const {
    type = known_type_.value_or(type);
    if (!known_ || !can_be_labelled(type)) return std::nullopt;
    return Encoding{type, known_};
  }

 private:
  Term quotient(const OnnxNode& node, Term x) const {
    // Between 16-bit floats, it is rounded to that type first.
    const Term scale = spread(node, layout_.scale, x);
    const DataType precision =
        is_float(scale.type()) && real(x).type() == scale.type() ? scale.type() : DataType::float32;
    return (real(x).cast(precision) / scale.cast(precision)).widen();
  }

  /// The quantisation of `x`, or none if it can't be a label.
  Quantization label(const OnnxNode& node, Term x) const {
    Quantization quantization = known_;
    if (!quantization && layout_.block == 0) {
      const Value* zero_point =
          node.has_input(zero_point_) ? &node.builder()[node.input(zero_point_)] : nullptr;
      quantization = quantization_of(node.builder().context(),
                                     node.builder()[node.input(layout_.scale)], zero_point);
    }
    return quantization.per_channel() ? quantization.on_axis(x.axis(layout_.axis)) : quantization;
  }

  /// An input, shaped to broadcast over `x`.
  Term spread(const OnnxNode& node, int index, Term x) const {
    if (!node.has_input(index)) return {};
    const Term values = node.input(index);
    if (values.elements() == 1) return values.reshape({});
    const int axis = x.axis(layout_.axis);
    if (layout_.block == 0) return values.rank() == 1 ? values.along(axis, x.rank()) : values;
    check_model(values.extent(axis) == ceil_div(x.extent(axis), layout_.block),
                "{} doesn't have one entry for each block of {} in {}", values.shape(),
                layout_.block, x.shape());
    return values.gather(axis, node.iota(x.extent(axis)) / node.integer(layout_.block));
  }

  Layout layout_;
  int zero_point_;
  Quantization known_;
  std::optional<DataType> known_type_;
};

Scaling::Layout read_layout(NodeReader& reader) {
  const int64_t block = reader.integer("block_size", 0);
  check_model(block >= 0, "its block_size is {}", block);
  return {.scale = 1, .axis = reader.integer("axis", 1), .block = block};
}

/// Lets an operator see its inputs from `first` on as numbers, where they are narrow floats.
Lower decoding_inputs(NodeReader& reader, int first, Lower lower) {
  std::array<std::optional<DataType>, 3> types;
  for (int index = first; index < std::ssize(types); ++index) {
    if (is_minifloat(reader.operand(index).carried.value_or(DataType{})))
      types[index] = reader.carried(index);
  }
  if (types == decltype(types){}) return lower;
  return [=](const OnnxNode& node) {
    return lower(node.with_inputs({decode(node.input(0), types[0]), decode(node.input(1), types[1]),
                                   decode(node.optional(2), types[2])}));
  };
}

Lower dequantize_linear(NodeReader& reader) {
  const Scaling scaling(reader, read_layout(reader));
  const DataType carried = reader.operand(0).carried.value_or(DataType{});
  const int bits = carried == DataType::int4 || carried == DataType::uint4 ? 4 : 8;
  const std::optional<DataType> stated = reader.type("output_dtype");
  return decoding_inputs(reader, 0, [=](const OnnxNode& node) {
    const DataType type = stated.value_or(node.input(1).type());
    if (type == node.input(1).type()) {
      if (const Term matrix = scaling.dequantize_matrix(node, bits)) return matrix;
    }
    const Term y = scaling.dequantize(node, node.input(0));
    return type == DataType::float32 && y.quantization() ? y : real(y).cast(type);
  });
}

Bounds range_of(DataType type) {
  if (!is_narrow_integer(type)) return {};
  const NarrowFormat& format = narrow_format(type);
  const double lowest = -format.sign_bit();
  return {lowest, lowest + (1 << format.bits) - 1};
}

Lower quantize_linear(NodeReader& reader) {
  const Narrowing narrowing(reader);
  const std::optional<DataType> precision = reader.type("precision");
  check_supported(precision.value_or(DataType::float32) == DataType::float32, "precision = {}",
                  precision.value_or(DataType::float32));
  const DataType stated = reader.any_type("output_dtype").value_or(DataType::uint8);
  const DataType type = reader.operand(2).carried.value_or(stated);
  check_supported(is_core_type(type) || is_narrow(type), "element type {}", type);
  reader.gives(0, type);
  const Scaling scaling(reader, read_layout(reader));
  if (!is_minifloat(type)) reader.quantizes_to = scaling.encoding(storage_type(type));
  return decoding_inputs(reader, 1, [=](const OnnxNode& node) {
    const Term x = precision ? node.weights(0).widen() : node.weights(0);
    if (is_minifloat(type)) return narrowing.encode(scaling.unrounded(node, x), type);
    return scaling.quantize(node, x, storage_type(type)).clamp(range_of(type));
  });
}

Term dynamic_quantize_linear(const OnnxNode& node) {
  const std::vector<Term> results = node.input(0).apply_all(op::DynamicQuantize{});
  node.set_output(1, results[1]);
  node.set_output(2, results[2]);
  return results[0];
}

/// A node on plain integers that stands for an operator between DequantizeLinear and
/// QuantizeLinear.
class Wrapped {
 public:
  /// `result` is where the result's scale is. Without one, the result stays in floats.
  Wrapped(NodeReader& reader, Lower inner, int result) : inner_(std::move(inner)) {
    if (reader.has_input(result)) result_.emplace(reader, Scaling::Layout{result});
  }

  /// Adds the input at `index` as an operand. Its scale and zero point follow it.
  Wrapped& scaled(const NodeReader& reader, int index, int64_t axis = -1) {
    operands_.push_back({index, Scaling(reader, {.scale = index + 1, .axis = axis})});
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

  Term operator()(const OnnxNode& node) const {
    std::vector<Term> inputs;
    DataType type{};
    for (const auto& [index, scaling] : operands_) {
      inputs.push_back(scaling ? scaling->dequantize(node, node.input(index)) : node.input(index));
      if (scaling) type = node.input(index).type();
    }
    if (bias_ && node.has_input(*bias_)) inputs.push_back(bias(node, inputs[0], inputs[1]));
    if (!result_) return inner_(node.inner(std::move(inputs)));
    return result_->quantize(node, inner_(node.inner(std::move(inputs), result_->encoding(type))),
                             type);
  }

 private:
  struct Input {
    int index;
    std::optional<Scaling> scaling;
  };

  Term bias(const OnnxNode& node, Term x, Term weights) const {
    const Term steps = node.input(*bias_);
    if (bias_factor_ != 1 || !x.quantization() || !weights.quantization() || steps.rank() != 1) {
      const auto scale = [&](int operand) {
        return node.input(operands_[operand].index + 1).widen();
      };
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

Lower q_linear_conv(NodeReader& reader) {
  return Wrapped(reader, read_as("Conv", reader), 6)
      .scaled(reader, 0)
      .scaled(reader, 3, 0)
      .biased(8);
}

Lower q_linear_mat_mul(NodeReader& reader) {
  return Wrapped(reader, read_as("MatMul", reader), 6).scaled(reader, 0, -2).scaled(reader, 3);
}

Lower q_gemm(NodeReader& reader) {
  // ONNX Runtime's schema and its kernel disagree about what one of them alone means.
  check_supported(reader.has_input(7) == reader.has_input(8),
                  "a y_scale or a y_zero_point without the other");
  return Wrapped(reader, read_as("Gemm", reader), 7)
      .scaled(reader, 0)
      .scaled(reader, 3, reader.flag("transB") ? 0 : 1)
      .biased(6, reader.real("alpha", 1));
}

/// For `count` operands that each come with a scale and a zero point, as the result does.
Lower wrap_operands(NodeReader& reader, Lower inner, int count) {
  check_model(reader.has_input(3 * count), "its input {}, the result's scale, is missing",
              3 * count);
  Wrapped wrapped(reader, std::move(inner), 3 * count);
  for (int i = 0; i < count; ++i) wrapped.scaled(reader, 3 * i);
  return wrapped;
}

/// Reads QLinearName as Name.
Lower read_inner(NodeReader& reader, int64_t opset = 13) {
  constexpr std::string_view prefix = "QLinear";
  reader.set_version(opset);
  return read_as(reader.op_type().substr(prefix.size()), reader);
}

template <int count>
Lower q_linear(NodeReader& reader) {
  return wrap_operands(reader, read_inner(reader), count);
}

template <bool global>
Lower q_linear_pool(NodeReader& reader) {
  Lower pool = global ? read_inner(reader) : read_contrib_average_pool(reader);
  if (!reader.flag("channels_last")) return wrap_operands(reader, std::move(pool), 1);
  const auto channels_last = [pool = std::move(pool)](const OnnxNode& node) {
    return pool(node.inner({node.weights(0).move_axis(-1, 1)}, node.target())).move_axis(1, -1);
  };
  return wrap_operands(reader, channels_last, 1);
}

Lower q_linear_softmax(NodeReader& reader) {
  const int64_t opset = reader.integer("opset");
  // Its own schema makes the last axis the default for every opset, as Softmax does from 13.
  return wrap_operands(reader, read_inner(reader, reader.has("axis") ? opset : 13), 1);
}

Lower q_linear_concat(NodeReader& reader) {
  Wrapped wrapped(reader, read_as("Concat", reader), 0);
  for (int i = 2; i < reader.input_count(); i += 3) wrapped.scaled(reader, i);
  return wrapped;
}

Lower q_linear_where(NodeReader& reader) {
  return Wrapped(reader, read_as("Where", reader), 7)
      .unscaled(0)
      .scaled(reader, 1)
      .scaled(reader, 4);
}

Term mat_mul_integer_to_float(const OnnxNode& node) {
  const Term sums = multiply_integers_to_floats({node.input(0), node.optional(4)},
                                                {node.input(1), node.optional(5)});
  const Term scale = node.input(2).widen() * node.input(3).widen();
  return (sums * scale).cast(node.input(2).type()) + node.optional(6);
}

Term dynamic_quantize_mat_mul(const OnnxNode& node) {
  // The values, their scale and their zero point.
  const std::vector<Term> a = node.input(0).apply_all(op::DynamicQuantize{});
  const Term sums = multiply_integers_to_floats({a[0], a[2]}, {node.input(1), node.optional(3)});
  return sums * (a[1] * node.input(2)) + node.optional(4);
}

}  // namespace

std::vector<Rule> quantization_rules() {
  return {
      {"DequantizeLinear", 10, takes(2, 3), dequantize_linear},
      {"DynamicQuantizeLinear", 11, takes(1).gives(3), plain<dynamic_quantize_linear>},
      {"QLinearConv", 10, takes(8, 9), q_linear_conv},
      {"QLinearMatMul", 10, takes(8), q_linear_mat_mul},
      {"QuantizeLinear", 10, takes(2, 3), quantize_linear},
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
  };
}

}  // namespace ulna::onnx

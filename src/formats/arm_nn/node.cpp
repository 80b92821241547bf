#include "formats/arm_nn/node.hpp"

#include <algorithm>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "formats/arm_nn/rules.hpp"

namespace ulna::arm_nn {
namespace {

/// Arm NN has no tensors without axes, and may be told to overlook extents of 1.
Term in_declared_shape(Term x, const Declaration& tensor) {
  if (x.rank() == 0) x = x.unsqueeze(0);
  if (!tensor.has_rank) return x;
  const Shape& declared = tensor.info.shape;
  const Shape actual = x.shape();
  const auto suits = [](int64_t wanted, int64_t got) {
    return wanted == free_extent || wanted == got;
  };
  if (std::ranges::equal(declared, actual, suits)) return x;
  check_model(is_settled(tensor) && lower::squeezed(declared, {}) == lower::squeezed(actual, {}),
              "its output is declared with the shape {}, but has {}", declared, actual);
  return x.reshape(declared);
}

}  // namespace

Term to_value(Term x) {
  if (x.quantization()) return x.apply(op::Dequantize{});
  return is_float(x.type()) ? x.cast(DataType::float32) : x;
}

Term convert(Term x, const Encoding& encoding) {
  if (x.encoding() == encoding) return x;
  if (!encoding.quantization) return to_value(x).cast(encoding.type);
  return to_value(x).cast(DataType::float32).apply(op::Quantize{}, {}, encoding);
}

const Declaration& LayerNode::declared(int operand) const {
  check_model(has(operand), "operand {} is missing", operand);
  if (operand >= input_count()) return layer_.constants[operand - input_count()];
  const Connection& input = layer_.inputs[operand];
  return input.view ? *input.view : network_.layers[input.layer].outputs[input.output];
}

const Declaration& LayerNode::declared_output(int index) const {
  check_model(index < output_count(), "output {} is missing", index);
  return layer_.outputs[index];
}

Term LayerNode::stored(int operand) const {
  const Declaration& tensor = declared(operand);
  Term x(builder(), lowering_.input(operand));
  check_model(x.type() == tensor.info.type, "operand {} is declared as {}, but holds {}", operand,
              tensor.info.type, x.type());
  if (is_settled(tensor)) x = x.reshape(tensor.info.shape);
  return x.relabel(tensor.info.quantization);
}

Term LayerNode::value(int operand) const {
  const Declaration& tensor = declared(operand);
  const Term x = stored(operand);
  if (tensor.scales.size() == 1 || !is_integer(x.type())) return to_value(x);
  const Term scales = x.constant(Tensor({std::ssize(tensor.scales)}, tensor.scales));
  check_model(x.extent(tensor.axis) == scales.elements(), "operand {} has {} scales for {}",
              operand, tensor.scales.size(), x.shape());
  return x.cast(DataType::float32) * scales.along(tensor.axis, x.rank());
}

Term LayerNode::integers(std::span<const int64_t> values) const {
  return {builder(), builder().integers({DataType::int32, {std::ssize(values)}}, values)};
}

bool LayerNode::is_channels_first() const {
  const auto layout = static_cast<Layout>(descriptor["layout"]);
  return layout == Layout::nchw || layout == Layout::ncdhw;
}

void LayerNode::set_output(int index, Term result) const {
  const Declaration& tensor = declared_output(index);
  check_supported(tensor.scales.size() == 1, "a result with a scale for each channel");
  if (layer_.rule->copies_bytes && result.type() == tensor.info.type)
    result = result.relabel(tensor.info.quantization);
  lowering_.set_output(index,
                       in_declared_shape(convert(result, Encoding::of(tensor.info)), tensor));
}

}  // namespace ulna::arm_nn

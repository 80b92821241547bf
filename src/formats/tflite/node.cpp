#include "formats/tflite/node.hpp"

#include <algorithm>

namespace ulna::tflite {
namespace {

Encoding heeded_encoding(const TensorInfo& info) {
  return size_of(info.type) <= 2 ? Encoding::of(info) : Encoding{info.type};
}

Term as_declared(Term value, const Declaration& tensor) {
  check_model(value.type() == tensor.info.type, "tensor {:?} is declared as {}, but holds {}",
              tensor.name, tensor.info.type, value.type());
  return value.relabel(heeded_encoding(tensor.info).quantization);
}

}  // namespace

TfliteNode::TfliteNode(TracedNode& operands, const Operator& stated)
    : lowering(operands), source(stated), settings(source.settings), states_(state_inputs(source)) {
  for (const int index : states_) update(index, input(index));
}

Term TfliteNode::input(int index) const {
  return as_declared(term(lowering.input(index)), declared_input(index));
}

Term TfliteNode::real_input(int index) const {
  return to_real(input(index));
}

Term TfliteNode::weights(int index) const {
  const Term stored = input(index);
  const Quantization& quantization = stored.quantization();
  if (stored.type() != DataType::uint8 || !quantization || quantization.zero_point() != 0) {
    return stored;
  }
  return stored.reinterpret({DataType::int8, quantization});
}

Extent TfliteNode::known_extent(int index) const {
  const ExtentList values = known_extents(index);
  check_model(values.size() == 1, "input {} must be one integer, but has {}", index, values.size());
  return values.front();
}

const Declaration& TfliteNode::declared_input(int index) const {
  check_model(source.input(index) != nullptr, "input {} is missing", index);
  return *source.input(index);
}

const Declaration& TfliteNode::declared_output(int index) const {
  check_model(index < output_count() && source.outputs[index] != nullptr, "output {} is missing",
              index);
  return *source.outputs[index];
}

Encoding TfliteNode::encoding() const {
  return heeded_encoding(declared_output().info);
}

void TfliteNode::set_output(int index, Term value) const {
  const Declaration& tensor = declared_output(index);
  const bool converted = value.encoding() == Encoding::of(tensor.info);
  lowering.set_output(index, converted ? value : as_declared(value, tensor));
}

void TfliteNode::update(int index, Term value) const {
  const auto found = std::ranges::lower_bound(states_, index);
  check_model(found != states_.end() && *found == index,
              "input {} holds state, and so must be a variable", index);
  value = as_declared(value, declared_input(index)).reshape(input(index).shape());
  lowering.set_output(output_count() + static_cast<int>(found - states_.begin()), value);
}

std::vector<int> state_inputs(const Operator& source) {
  std::vector<int> indices;
  for (int i = 0; i < std::ssize(source.inputs); ++i) {
    if (source.inputs[i] != nullptr && source.inputs[i]->variable) indices.push_back(i);
  }
  return indices;
}

Activation fused_activation(const Operator& source, Activation last) {
  const int64_t code = source.settings.integer("activation");
  check_supported(code >= 0 && code <= static_cast<int>(Activation::sign_bit),
                  "fused activation {}", code);
  const auto activation = static_cast<Activation>(code);
  check_supported(activation <= last, "the fused activation {}",
                  std::string_view(activation == Activation::tanh ? "TANH" : "SIGN_BIT"));
  return activation;
}

void check_activation(const Operator& source) {
  fused_activation(source);
}

Bounds real_bounds(Activation activation) {
  switch (activation) {
    case Activation::relu: return {.min = 0};
    case Activation::relu_n1_to_1: return {-1, 1};
    case Activation::relu6: return {0, 6};
    default: return {};
  }
}

Bounds stored_bounds(const Bounds& real, const Encoding& encoding) {
  const Quantization& quantization = encoding.quantization;
  if (!quantization) return real;
  const auto stored = [&](double limit) {
    const double steps = std::round(static_cast<float>(limit) / quantization.scale());
    return steps + quantization.zero_point();
  };
  Bounds bounds;
  if (stored(real.min) > lowest_value(encoding.type)) bounds.min = stored(real.min);
  if (stored(real.max) < highest_value(encoding.type)) bounds.max = stored(real.max);
  return bounds;
}

Bounds fused_bounds(const TfliteNode& node) {
  return stored_bounds(real_bounds(fused_activation(node.source)), node.encoding());
}

Rounding usual_rounding(Term x) {
  return x.quantization() ? Rounding::fixed_point : Rounding::nearest_even;
}

Term to_real(Term x) {
  return x.quantization() ? x.apply(op::Dequantize{}) : x.cast(DataType::float32);
}

}  // namespace ulna::tflite

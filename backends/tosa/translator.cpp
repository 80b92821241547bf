#include "backends/tosa/translator.hpp"

#include <algorithm>
#include <array>

#include "backends/tosa/lowering/lowerings.hpp"
#include "base/fail.hpp"

namespace ulna::tosa {
namespace {

struct Kind {
  std::string_view name;
  Operand (*lower)(const Site&);
  /// Whether int64 may be held as int32, because the node only passes on values that fit.
  bool passes_indices;
};

template <class Op>
constexpr Kind kind_of(bool passes_indices = false) {
  return {Op::name, [](const Site& site) { return emit(*site.node.as<Op>(), site); },
          passes_indices};
}

constexpr std::array kinds{
    kind_of<op::Attention>(),  kind_of<op::Binary>(),         kind_of<op::Cast>(true),
    kind_of<op::Clamp>(),      kind_of<op::Concat>(true),     kind_of<op::Conv>(),
    kind_of<op::Dequantize>(), kind_of<op::Gather>(true),     kind_of<op::Lookup>(),
    kind_of<op::MatMul>(),     kind_of<op::Normalize>(),      kind_of<op::Pad>(),
    kind_of<op::Pool>(),       kind_of<op::Quantize>(),       kind_of<op::Reduce>(),
    kind_of<op::Rescale>(),    kind_of<op::Reshape>(true),    kind_of<op::Resize>(),
    kind_of<op::Rotary>(),     kind_of<op::Select>(),         kind_of<op::Softmax>(),
    kind_of<op::TopK>(true),   kind_of<op::TransposedConv>(), kind_of<op::Unary>(),
    kind_of<op::View>(true),
};

Type strict_type_of(const TensorView& tensor) {
  check_supported(tensor.info().type != DataType::int64, "has no int64");
  return type_of(tensor.info().type);
}

/// Between uint8 and the int8 that stands for it, which is 128 less.
Operand change_sign(Emitter& e, const Operand& x, bool to_unsigned) {
  const Operand middle = Emitter::number(Type::int8, INT8_MIN);
  const Operand zero = Emitter::number(Type::int8, 0);
  return e.add(Code::rescale,
               {x, Emitter::number(Type::int32, 0x1p30), Emitter::number(Type::int8, 30),
                to_unsigned ? zero : middle, to_unsigned ? middle : zero},
               Type::int8, x.shape,
               {.scale32 = true,
                .rounding = RoundingMode::single_round,
                .input_unsigned = !to_unsigned,
                .output_unsigned = to_unsigned});
}

}  // namespace

std::vector<OperatorVersion> Translator::operators() {
  std::vector<OperatorVersion> known;
  known.reserve(kinds.size());
  for (const Kind& kind : kinds)
    known.push_back({std::string(kind.name),
                     kind.name == op::Attention::name || kind.name == op::Conv::name ? 2 : 1});
  return known;
}

void Translator::add_input(const TensorView& tensor, const std::string& name) {
  const Operand x = emitter_.input(name, strict_type_of(tensor), tensor.info().shape);
  operands_[tensor.id()] =
      tensor.info().type == DataType::uint8 ? change_sign(emitter_, x, false) : x;
}

void Translator::add_node(const NodeView& node) {
  const auto* kind = std::ranges::find(kinds, node.kind(), &Kind::name);
  check_supported(kind != kinds.end(), "has no form of {}", node.name());
  for (size_t i = 0; i < node.input_count(); ++i) {
    check_supported(node.input_info(i).shape.elements() > 0, "has no empty tensors");
  }
  const auto find = [&](const TensorView& tensor) {
    if (!kind->passes_indices) strict_type_of(tensor);
    return operand_of(tensor);
  };
  if (!kind->passes_indices) strict_type_of(node.output());
  const Site site{emitter_, node, find, exact_};
  operands_[node.output().id()] = kind->lower(site);
  if (const auto* top = node.as<op::TopK>()) operands_[node.output(1).id()] = top_index(*top, site);
}

void Translator::add_output(const TensorView& tensor, const std::string& name) {
  strict_type_of(tensor);
  const Operand x = operand_of(tensor);
  emitter_.output(name, tensor.info().type == DataType::uint8 ? change_sign(emitter_, x, true) : x);
}

Operand Translator::operand_of(const TensorView& tensor) {
  if (tensor.is_constant())
    return constant_of(emitter_.context(), tensor, type_of(tensor.info().type));
  if (const auto found = operands_.find(tensor.id()); found != operands_.end())
    return found->second;
  // Its source was refused, so this graph will never be written.
  return emitter_.input({}, type_of(tensor.info().type), tensor.info().shape);
}

}  // namespace ulna::tosa

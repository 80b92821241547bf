#include "graph/moving_elements.hpp"

#include <algorithm>
#include <numeric>

#include "base/data_type.hpp"
#include "ops/support/strided.hpp"

namespace ulna {
namespace {

/// Enough for the padding of every axis.
constexpr int64_t longest_list = int64_t{2} * Shape::max_rank;

using Operands = std::span<const ListOperand>;

/// Runs an operator that only moves elements on their numbers, to learn where each goes. Any
/// operand at `steering` says how, and must be fixed.
std::optional<ExtentList> rearrange(const Context& context, const Op& op, Operands operands,
                                    const Shape& shape, std::optional<size_t> steering = {}) {
  ExtentList sources;
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < operands.size(); ++i) {
    const ExtentList& elements = operands[i].elements;
    std::vector<int64_t> numbers(elements.size());
    if (i == steering) {
      if (std::ranges::any_of(elements, &Extent::moves)) return std::nullopt;
      std::copy(elements.begin(), elements.end(), numbers.begin());
    } else {
      std::iota(numbers.begin(), numbers.end(), std::ssize(sources));
      sources.insert(sources.end(), elements.begin(), elements.end());
    }
    const bool is_condition = i == steering && op.is<op::Select>();
    const Tensor& input =
        inputs.emplace_back(is_condition ? DataType::boolean : DataType::int64, operands[i].shape);
    store_elements(input.type(), std::span<const int64_t>(numbers), input.mutable_bytes().data());
  }
  const Tensor output(DataType::int64, shape);
  op.evaluate(context, inputs, {&output, 1});
  ExtentList results;
  for (const int64_t source : output.values<int64_t>()) results.push_back(sources[source]);
  return results;
}

std::optional<Extent> apply(BinaryKind kind, Extent a, Extent b) {
  switch (kind) {
    case BinaryKind::add: return a + b;
    case BinaryKind::subtract: return a - b;
    case BinaryKind::multiply: return a * b;
    case BinaryKind::minimum: return std::min(a, b);
    case BinaryKind::maximum: return std::max(a, b);
    case BinaryKind::equal: return a == b;
    case BinaryKind::not_equal: return a != b;
    case BinaryKind::less: return a < b;
    case BinaryKind::less_equal: return a <= b;
    case BinaryKind::divide:
    case BinaryKind::remainder:
      if (b <= 0) return std::nullopt;
      return kind == BinaryKind::divide ? a / b : a % b;
    case BinaryKind::floor_divide:
    case BinaryKind::modulo: {
      if (b <= 0) return std::nullopt;
      const Extent floor = a < 0 ? -ceil_div(-a, b) : a / b;
      return kind == BinaryKind::floor_divide ? floor : a - floor * b;
    }
    default: return std::nullopt;
  }
}

std::optional<ExtentList> apply(BinaryKind kind, Operands operands, const Shape& shape) {
  op::Cursor a = op::Cursor::broadcast(operands[0].shape, shape);
  op::Cursor b = op::Cursor::broadcast(operands[1].shape, shape);
  ExtentList results(shape.elements());
  for (Extent& result : results) {
    const auto value = apply(kind, operands[0].elements[a.next()], operands[1].elements[b.next()]);
    if (!value) return std::nullopt;
    result = *value;
  }
  return results;
}

template <class Function>
ExtentList map_each(ExtentList elements, Function function) {
  std::ranges::transform(elements, elements.begin(), function);
  return elements;
}

/// Before any wrapping to the result's type.
std::optional<ExtentList> work_out(const Context& context, const Op& op, Operands operands,
                                   const TensorInfo& result) {
  if (op.is<op::Range>()) {
    ExtentList elements;
    for (int64_t i = 0; i < result.shape[0]; ++i) elements.push_back(op.extent("start") + i);
    return elements;
  }
  if (op.moves() || (op.bounds() != nullptr && !op.bounds()->unbounded())) return std::nullopt;
  if (op.is<op::View>() || op.is<op::Concat>())
    return rearrange(context, op, operands, result.shape);
  if (op.is<op::Gather>()) return rearrange(context, op, operands, result.shape, 1);
  if (op.is<op::Select>()) return rearrange(context, op, operands, result.shape, 0);
  if (const auto* binary = op.as<op::Binary>()) return apply(binary->kind, operands, result.shape);

  const ExtentList& elements = operands[0].elements;
  if (op.is<op::Cast>() && result.type == DataType::boolean)
    return map_each(elements, [](Extent x) { return x != 0; });
  if (op.is<op::Cast>() || op.is<op::Reshape>()) return elements;
  if (const auto* unary = op.as<op::Unary>()) {
    if (unary->kind == UnaryKind::negate) return map_each(elements, [](Extent x) { return -x; });
    if (unary->kind != UnaryKind::abs) return std::nullopt;
    return map_each(elements, [](Extent x) { return x < 0 ? -x : x; });
  }
  const auto* reduce = op.as<op::Reduce>();
  if (reduce == nullptr || result.shape.elements() != 1) return std::nullopt;
  if (reduce->kind != ReduceKind::sum && reduce->kind != ReduceKind::product) return std::nullopt;
  Extent total = reduce->kind == ReduceKind::sum ? 0 : 1;
  for (const Extent x : elements) total = reduce->kind == ReduceKind::sum ? total + x : total * x;
  return ExtentList{total};
}

}  // namespace

bool could_hold_extents(const ValueInfo& info) {
  const DataType type = info.type;
  return (type == DataType::int64 || type == DataType::int32 || type == DataType::boolean) &&
         !info.quantization && !info.shape.moves() && info.shape.elements() <= longest_list;
}

std::optional<ExtentList> evaluate_on_extents(const Context& context, const Op& op,
                                              Operands operands, const TensorInfo& result) {
  std::optional<ExtentList> elements = work_out(context, op, operands, result);
  const auto wraps = [](Extent x) { return x < INT32_MIN || x > INT32_MAX; };
  if (elements && result.type == DataType::int32 && std::ranges::any_of(*elements, wraps))
    return std::nullopt;
  return elements;
}

}  // namespace ulna

#include "graph/moving_elements.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/data_type.hpp"
#include "ops/support/scalar.hpp"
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
    case BinaryKind::modulo:
      if (b <= 0) return std::nullopt;
      return kind == BinaryKind::floor_divide ? floor_div(a, b) : a - floor_div(a, b) * b;
    default: return std::nullopt;
  }
}

double real_of(int64_t bits) {
  return std::bit_cast<double>(bits);
}

/// `number`, stored in `type`, as an element.
template <class Number>
int64_t stored_as(DataType type, Number number) {
  std::array<std::byte, sizeof(double)> stored{};
  store_elements(type, std::span<const Number>(&number, 1), stored.data());
  int64_t whole = 0;
  double real = 0;
  load_elements(type, stored.data(), {&whole, 1});
  load_elements(type, stored.data(), {&real, 1});
  return is_float(type) ? std::bit_cast<int64_t>(real) : whole;
}

Extent apply_to_reals(BinaryKind kind, Extent a, Extent b, DataType result) {
  const auto function = [=](int64_t x, int64_t y) {
    return stored_as(result, apply_binary(kind, real_of(x), real_of(y)));
  };
  return Extent::call(function, a, b);
}

std::optional<ExtentList> apply(BinaryKind kind, Operands operands, const TensorInfo& info) {
  const Shape& shape = info.shape;
  op::Cursor a = op::Cursor::broadcast(operands[0].shape, shape);
  op::Cursor b = op::Cursor::broadcast(operands[1].shape, shape);
  ExtentList results(shape.elements());
  for (Extent& result : results) {
    const Extent x = operands[0].elements[a.next()];
    const Extent y = operands[1].elements[b.next()];
    const auto value =
        is_float(operands[0].type) ? apply_to_reals(kind, x, y, info.type) : apply(kind, x, y);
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

/// For a cast or a unary operator that takes or gives floats.
std::optional<ExtentList> map_reals(const Op& op, const ListOperand& operand, DataType result) {
  Extent::Function function;
  if (const auto* unary = op.as<op::Unary>()) {
    function = [unary = *unary, result](int64_t x, int64_t /*unused*/) {
      return stored_as(result, apply_unary(unary, real_of(x)));
    };
  } else if (op.is<op::Cast>()) {
    function = [from_real = is_float(operand.type), result](int64_t x, int64_t /*unused*/) {
      return from_real ? stored_as(result, real_of(x)) : stored_as(result, x);
    };
  } else {
    return std::nullopt;
  }
  return map_each(operand.elements, [&](Extent x) { return Extent::call(function, x); });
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
  if (const auto* binary = op.as<op::Binary>()) return apply(binary->kind, operands, result);

  const ExtentList& elements = operands[0].elements;
  const bool has_reals = is_float(operands[0].type) || is_float(result.type);
  if (op.is<op::Reshape>() && (!has_reals || operands[0].type == result.type)) return elements;
  if (has_reals) return map_reals(op, operands[0], result.type);
  if (op.is<op::Cast>()) return elements;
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
  return (type == DataType::int64 || type == DataType::int32 || type == DataType::boolean ||
          type == DataType::float32 || type == DataType::float64) &&
         !info.quantization && !info.shape.moves() && info.shape.elements() <= longest_list;
}

ExtentList elements_of(const Tensor& list) {
  std::vector<int64_t> numbers(list.size());
  if (is_float(list.type())) {
    std::vector<double> reals(list.size());
    load_elements(list.type(), list.bytes().data(), reals);
    std::ranges::transform(reals, numbers.begin(),
                           [](double x) { return std::bit_cast<int64_t>(x); });
  } else {
    load_elements(list.type(), list.bytes().data(), numbers);
  }
  return {numbers.begin(), numbers.end()};
}

Tensor tensor_of(const TensorInfo& info, const ExtentList& elements) {
  const Tensor list(info);
  const std::vector<int64_t> numbers(elements.begin(), elements.end());
  if (is_float(info.type)) {
    std::vector<double> reals(numbers.size());
    std::ranges::transform(numbers, reals.begin(), real_of);
    store_elements(info.type, std::span<const double>(reals), list.mutable_bytes().data());
  } else {
    store_elements(info.type, std::span(numbers), list.mutable_bytes().data());
  }
  return list;
}

std::optional<ExtentList> evaluate_on_extents(const Context& context, const Op& op,
                                              Operands operands, const TensorInfo& result) {
  std::optional<ExtentList> elements = work_out(context, op, operands, result);
  // A test is decided by its samples, with a guard.
  if (elements && result.type == DataType::boolean)
    return map_each(*elements, [](Extent x) { return x != 0; });
  const auto wraps = [](Extent x) { return x < INT32_MIN || x > INT32_MAX; };
  if (elements && result.type == DataType::int32 && std::ranges::any_of(*elements, wraps))
    return std::nullopt;
  return elements;
}

}  // namespace ulna

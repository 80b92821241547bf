#include "ops/describe.hpp"

#include <array>
#include <bit>

#include "base/arithmetic.hpp"
#include "ops/fields.hpp"

namespace ulna {
namespace {

constexpr auto kind_names = std::to_array<std::string_view>({"conv",
                                                             "transposed_conv",
                                                             "mat_mul",
                                                             "pool",
                                                             "resize",
                                                             "softmax",
                                                             "normalize",
                                                             "attention",
                                                             "lstm",
                                                             "unary",
                                                             "binary",
                                                             "select",
                                                             "clamp",
                                                             "cast",
                                                             "quantize",
                                                             "dequantize",
                                                             "dynamic_quantize",
                                                             "rescale",
                                                             "lookup",
                                                             "reduce",
                                                             "cumulate",
                                                             "top_k",
                                                             "fourier",
                                                             "reshape",
                                                             "view",
                                                             "concat",
                                                             "pad",
                                                             "gather",
                                                             "gather_elements",
                                                             "gather_slices",
                                                             "scatter_elements",
                                                             "scatter_slices",
                                                             "find_true",
                                                             "suppress_overlaps",
                                                             "custom",
                                                             "precompiled"});
static_assert(kind_names.size() == std::variant_size_v<Op>);

Attribute::Value value_of(std::integral auto number) {
  return int64_t{number};
}

Attribute::Value value_of(std::floating_point auto number) {
  return double{number};
}

template <class Enum>
  requires std::is_enum_v<Enum>
Attribute::Value value_of(Enum word) {
  return name_of(word);
}

Attribute::Value value_of(const std::string& word) {
  return std::string_view(word);
}

Attribute::Value value_of(const Shape& list) {
  return list;
}

Attribute::Value value_of(Pair pair) {
  return Shape{pair.first, pair.second};
}

Attribute::Value value_of(Axes axes) {
  Shape sorted;
  for (int axis = 0; axis < Shape::max_rank; ++axis) {
    if (axes.contains(axis)) sorted.push_back(axis);
  }
  return sorted;
}

std::vector<Attribute> attributes_of(const Op& op) {
  std::vector<Attribute> attributes;
  const auto list = [&](std::string_view name, const auto& member) {
    attributes.push_back({name, value_of(member)});
  };
  // The members are only read.
  std::visit(Fields(list), const_cast<Op&>(op));
  return attributes;
}

std::string_view name_of_pool(PoolKind kind) {
  switch (kind) {
    case PoolKind::maximum: return "max_pool";
    case PoolKind::average: return "average_pool";
    case PoolKind::arg_maximum: return "arg_max_pool";
  }
  return "pool";
}

std::string_view name_of_reduction(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::sum: return "reduce_sum";
    case ReduceKind::mean: return "reduce_mean";
    case ReduceKind::product: return "reduce_product";
    case ReduceKind::minimum: return "reduce_minimum";
    case ReduceKind::maximum: return "reduce_maximum";
  }
  return "reduce";
}

int version_of(const Op& op) {
  const auto* attention = std::get_if<op::Attention>(&op);
  const bool masks_keys = attention && (attention->masked_below != op::Attention{}.masked_below ||
                                        attention->zero_masked_rows);
  return masks_keys ? 2 : 1;
}

/// The code behind an opaque operator, which its attributes don't identify.
const void* implementation_of(const Op& op) {
  if (const auto* custom = std::get_if<op::Custom>(&op)) return custom->run.get();
  if (const auto* compiled = std::get_if<op::Precompiled>(&op)) return compiled->blob.get();
  return nullptr;
}

}  // namespace

OpDescription describe(const Op& op) {
  return {
      .kind = kind_names[op.index()], .version = version_of(op), .attributes = attributes_of(op)};
}

std::span<const std::string_view> op_kinds() {
  return kind_names;
}

std::string_view name_of(const Op& op) {
  if (const auto* unary = std::get_if<op::Unary>(&op)) return name_of(unary->kind);
  if (const auto* binary = std::get_if<op::Binary>(&op)) return name_of(binary->kind);
  if (const auto* pool = std::get_if<op::Pool>(&op)) return name_of_pool(pool->kind);
  if (const auto* reduce = std::get_if<op::Reduce>(&op)) return name_of_reduction(reduce->kind);
  if (const auto* custom = std::get_if<op::Custom>(&op)) return custom->name;
  if (const auto* compiled = std::get_if<op::Precompiled>(&op)) return compiled->name;
  return kind_names[op.index()];
}

Key key_of(const Op& op) {
  Key key = Key{}.with(op.index());
  for (const Attribute& attribute : attributes_of(op)) {
    std::visit([&](const auto& value) { key = key.with(value); }, attribute.value);
  }
  const void* implementation = implementation_of(op);
  return implementation ? key.with(std::bit_cast<uintptr_t>(implementation)) : key;
}

int64_t multiply_adds(const Op& op, std::span<const TensorInfo* const> inputs,
                      const TensorInfo& output) {
  const int64_t results = output.shape.elements();
  if (std::holds_alternative<op::Conv>(op)) {
    const Shape& weights = inputs[1]->shape;
    return checked_mul(results, weights.elements(1, weights.rank()));
  }
  if (std::holds_alternative<op::TransposedConv>(op)) {
    const Shape& input = inputs[0]->shape;
    return checked_mul(input.elements(0, input.rank() - 1), inputs[1]->shape.elements());
  }
  if (std::holds_alternative<op::MatMul>(op)) return checked_mul(results, inputs[0]->shape.back());
  if (std::holds_alternative<op::Lstm>(op)) return checked_mul(results, inputs[1]->shape[0]);
  if (const auto* attention = std::get_if<op::Attention>(&op)) {
    const int64_t keys = inputs[1]->shape[attention->interleaved_key_value ? 1 : 2];
    return checked_mul(checked_add(inputs[0]->shape.elements(), results), keys);
  }
  return 0;
}

}  // namespace ulna

#include "backends/cpu/products/dynamic_operands.hpp"

#include <algorithm>

namespace ulna::cpu {
namespace {

/// Tables are whole numbers of these blocks, which lets the compiler use vectors.
constexpr int64_t table_block = 16;

template <class T>
void scale_table(T* table, int64_t length, T factor) {
  for (const T* end = table + length; table != end; table += table_block) {
    for (int64_t i = 0; i < table_block; ++i) table[i] *= factor;
  }
}

template <class T>
void add_table(T* __restrict table, int64_t length, const T* __restrict addends) {
  for (int64_t first = 0; first < length; first += table_block) {
    for (int64_t i = 0; i < table_block; ++i) table[first + i] += addends[first + i];
  }
}

}  // namespace

DynamicLayout::DynamicLayout(const Layer& layer, const NodeView& node, const Target& target)
    : layer_(layer),
      inputs_(layer.spec().dynamic),
      length_(table_length(layer.spec())),
      one_scale_(inputs_.scales > 0 && node.input_info(inputs_.scales).shape.elements() == 1) {
  if (inputs_.weights == 0) return;
  const LayerCosts costs = layer.costs();
  packed_bytes_ = whole_lines(costs.weight_bytes);
  if (inputs_.refilter_weights) refiltered_bytes_ = layer.spec().weights.info.bytes();
  parts_ = costs.parts;
  packing_threads_ = target.threads_for(static_cast<double>(packed_bytes_) / 8);
}

template <class T>
T* DynamicLayout::table_of(const Operands& operands, int input, int factor,
                           std::byte* memory) const {
  T* const table = reinterpret_cast<T*>(memory);
  const T* const given = data_of<T>(operands.inputs[input]);
  const int64_t filters = layer_.spec().filters;
  const bool is_shared = one_scale_ && input == inputs_.scales;
  if (input == inputs_.bias && inputs_.refilter_bias) {
    inputs_.refilter_bias(bytes_of(given), memory);
  } else {
    is_shared ? std::fill_n(table, filters, *given) : std::copy_n(given, filters, table);
  }
  std::fill(table + filters, table + length_, T{});
  if (factor > 0) scale_table(table, length_, *data_of<T>(operands.inputs[factor]));
  return table;
}

template <class T>
const std::byte* DynamicLayout::bias_of(const Operands& operands, std::byte* memory) const {
  T* const table = table_of<T>(operands, inputs_.bias, inputs_.bias_factor, memory);
  if (const std::byte* own = layer_.bias())
    add_table(table, length_, reinterpret_cast<const T*>(own));
  return memory;
}

DynamicTables DynamicLayout::fill(const Operands& operands, std::byte* scratch) const {
  const auto memory = [&](int index) { return scratch + index * length_ * kernels::unit_bytes; };
  DynamicTables tables;
  if (inputs_.weights > 0) {
    std::byte* const packed = scratch + tables_bytes();
    const std::byte* weights = data_of(operands.inputs[inputs_.weights]);
    if (inputs_.refilter_weights) {
      inputs_.refilter_weights(weights, packed + packed_bytes_);
      weights = packed + packed_bytes_;
    }
    parallel_for(operands.context, packing_threads_, parts_,
                 [&](int64_t part, int) { layer_.pack(part, weights, packed); });
    tables.weights = packed;
  }
  if (inputs_.bias > 0) {
    tables.bias = layer_.spec().input.type == DataType::float32
                      ? bias_of<float>(operands, memory(0))
                      : bias_of<uint32_t>(operands, memory(0));
  }
  if (inputs_.scales == 0) return tables;
  tables.scaling.scales =
      table_of<float>(operands, inputs_.scales, inputs_.scale_factor, memory(1));
  if (inputs_.addends > 0) {
    tables.scaling.addends = table_of<float>(operands, inputs_.addends, 0, memory(2));
  } else {
    // Adding -0 changes nothing, not even the sign of a zero.
    auto* const zeros = reinterpret_cast<float*>(memory(2));
    std::fill_n(zeros, length_, -0.0F);
    tables.scaling.addends = zeros;
  }
  return tables;
}

FactorMatcher::FactorMatcher(const SubgraphView& subgraph) {
  for (const NodeView& node : subgraph.nodes()) {
    const auto* op = node.as<op::Binary>();
    if (op == nullptr || op->kind != BinaryKind::multiply || !op->bounds.unbounded() ||
        subgraph.use_count(node.output()) != 1 || node.output_info().quantization) {
      continue;
    }
    const size_t list = node.input(0).is_constant() ? 0 : 1;
    if (node.input(list).is_constant() && node.input_info(1 - list).shape.rank() == 0)
      products_.emplace(node.output().id(), Factors{node, node.input(list), node.input(1 - list)});
  }
}

std::optional<FactorMatcher::Factors> FactorMatcher::match(const TensorView& operand) const {
  const auto found = products_.find(operand.id());
  return found == products_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace ulna::cpu

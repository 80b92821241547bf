#include "backends/cpu/fusion.hpp"

#include <ranges>
#include <variant>

#include "backends/cpu/products/depth_first.hpp"
#include "backends/cpu/products/dynamic_operands.hpp"
#include "backends/cpu/products/float16_chain.hpp"
#include "backends/cpu/products/layer_workload.hpp"
#include "backends/cpu/products/strip_fusion.hpp"
#include "backends/cpu/products/tail.hpp"
#include "backends/cpu/workloads/chains.hpp"
#include "base/hash_map.hpp"
#include "base/text.hpp"

namespace ulna::cpu {
namespace {

/// Layers that each alone read the one before, and so become one step.
struct Fusion {
  std::vector<LayerSpec> layers;
  std::vector<NodeView> nodes;
  /// The first layer's input, then each layer's residual or dynamic operands.
  std::vector<TensorView> inputs;
  TensorView output;
};

Fusion with_epilogue(LayerSpec spec, FusedProduct fused, const FactorMatcher& factors) {
  const NodeView product = fused.nodes[0];
  std::vector inputs{product.input(0)};
  const auto add_input = [&](const TensorView& tensor) {
    inputs.push_back(tensor);
    return static_cast<int>(inputs.size() - 1);
  };
  const auto add_factors = [&](const TensorView& tensor, int& list, int& scalar) {
    const std::optional<FactorMatcher::Factors> found = factors.match(tensor);
    list = add_input(found ? found->list : tensor);
    if (!found) return;
    scalar = add_input(found->scalar);
    fused.nodes.push_back(found->node);
  };
  DynamicOperands& dynamic = spec.dynamic;
  if (fused.residual) add_input(*fused.residual);
  if (dynamic.weights > 0) dynamic.weights = add_input(product.input(1));
  if (dynamic.bias > 0) add_factors(product.input(2), dynamic.bias, dynamic.bias_factor);
  if (fused.scales) add_factors(*fused.scales, dynamic.scales, dynamic.scale_factor);
  if (fused.addends) dynamic.addends = add_input(*fused.addends);
  spec.epilogue = std::move(fused.epilogue);
  return {{std::move(spec)}, std::move(fused.nodes), std::move(inputs), fused.output};
}

/// Whether the last of `layers` should be one step with the others.
bool pays_to_join(const Context& context, std::span<const LayerSpec> layers, const Target& target) {
  const auto narrows = [&](const LayerSpec& spec) { return suits_float16(context, spec, target); };
  // What is rounded to float16 mustn't depend on the number of threads, as depth-first fusion does.
  if (narrows(layers.front()) != narrows(layers.back())) return false;
  return narrows(layers.back()) ? layers.size() <= longest_float16_chain
                                : pays_depth_first(context, layers, target);
}

/// Adds the one layer of `next`, if that would be faster.
bool extend(const Context& context, Fusion& fusion, const Fusion& next, const Target& target) {
  fusion.layers.push_back(next.layers[0]);
  if (!pays_to_join(context, fusion.layers, target)) {
    fusion.layers.pop_back();
    return false;
  }
  fusion.nodes.insert(fusion.nodes.end(), next.nodes.begin(), next.nodes.end());
  fusion.inputs.insert(fusion.inputs.end(), next.inputs.begin() + 1, next.inputs.end());
  fusion.output = next.output;
  return true;
}

/// The fused `layers` of `node`, with extents and padding that may have moved since.
std::vector<LayerSpec> at_present_extents(std::vector<LayerSpec> layers, const NodeView& node) {
  auto layer = layers.begin();
  for (const NodeView& member : node.replaced()) {
    const std::optional<LayerSpec> present = layer_of(member);
    if (!present) continue;
    layer->images = present->images;
    layer->rows = present->rows;
    layer->columns = present->columns;
    layer->input.shape = present->input.shape;
    layer->output.shape = present->output.shape;
    ++layer;
  }
  return layers;
}

/// What a fused node's workload is made from.
using Recipe = std::variant<std::vector<LayerSpec>, StripProductSpec, StripSource, MapStages>;

/// `fusion` has the nodes, the inputs and the output.
Substitution substitution_of(auto& fusion, Recipe recipe) {
  std::vector<std::string> names(fusion.nodes.size());
  std::ranges::transform(fusion.nodes, names.begin(), &NodeView::name);
  return {std::move(fusion.nodes),
          join(names, "+"),
          std::move(fusion.inputs),
          {fusion.output},
          std::make_shared<Recipe>(std::move(recipe))};
}

}  // namespace

std::vector<Substitution> fuse(const SubgraphView& subgraph, const Target& target) {
  EpilogueMatcher epilogues(subgraph, {.narrow_residual = true, .scaled_sums = true});
  StripMatcher strips(subgraph, target);
  const FactorMatcher factors(subgraph);
  std::vector<Fusion> layers;
  for (const NodeView& node : std::views::reverse(subgraph.nodes())) {
    if (strips.take(node, epilogues)) continue;
    if (std::optional<LayerSpec> spec = layer_of(node)) {
      FusedProduct fused = epilogues.match(node);
      spec->tail = match_tail(epilogues, fused, *target.kernels);
      layers.push_back(with_epilogue(std::move(*spec), std::move(fused), factors));
    }
  }

  std::vector<Fusion> fusions;
  // By the ids of their outputs.
  HashMap<int32_t, size_t> open_ends;
  for (Fusion& layer : std::views::reverse(layers)) {
    const auto end = open_ends.find(layer.inputs[0].id());
    const bool joins = end != open_ends.end() &&
                       extend(layer.nodes[0].context(), fusions[end->second], layer, target);
    const size_t index = joins ? end->second : fusions.size();
    if (subgraph.use_count(layer.output) == 1) open_ends.try_emplace(layer.output.id(), index);
    if (!joins) fusions.push_back(std::move(layer));
  }

  std::vector<Substitution> substitutions;
  for (Fusion& fusion : fusions) {
    if (fusion.nodes.size() > 1)
      substitutions.push_back(substitution_of(fusion, std::move(fusion.layers)));
  }
  for (StripFusion& fusion : std::move(strips).finish()) {
    // One that is alone needs no recipe, because its rule makes the same step.
    if (fusion.nodes.size() == 1 && fusion.nodes[0].as<op::BlockMatMul>()) continue;
    substitutions.push_back(fusion.product ? substitution_of(fusion, *fusion.product)
                                           : substitution_of(fusion, fusion.table));
  }
  for (Chain& chain : find_chains(subgraph, substitutions, target))
    substitutions.push_back(substitution_of(chain, std::move(chain.stages)));
  return substitutions;
}

WorkloadPointer make_fused(const NodeView& node, const Target& target) {
  const auto* recipe = static_cast<const Recipe*>(node.blob().get());
  if (const auto* stages = std::get_if<MapStages>(recipe)) {
    return make_map_workload(*stages, node, target);
  }
  if (const auto* product = std::get_if<StripProductSpec>(recipe)) {
    return make_strip_product(*product, node, target);
  }
  if (const auto* table = std::get_if<StripSource>(recipe)) {
    return make_strip_gather(*table, 0, node, target);
  }
  const std::vector layers = at_present_extents(std::get<std::vector<LayerSpec>>(*recipe), node);
  if (layers.size() == 1) return make_layer_workload(layers[0], node, target);
  if (WorkloadPointer chain = make_float16_chain(layers, node, target)) return chain;
  return make_depth_first_workload(node.context(), layers, target);
}

}  // namespace ulna::cpu

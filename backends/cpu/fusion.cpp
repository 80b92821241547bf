#include "backends/cpu/fusion.hpp"

#include <cmath>
#include <ranges>
#include <variant>

#include "backends/cpu/products/depth_first.hpp"
#include "backends/cpu/products/dynamic_operands.hpp"
#include "backends/cpu/products/float16_chain.hpp"
#include "backends/cpu/products/head.hpp"
#include "backends/cpu/products/layer_workload.hpp"
#include "backends/cpu/products/strip_fusion.hpp"
#include "backends/cpu/products/tail.hpp"
#include "backends/cpu/workloads/chains.hpp"
#include "backends/cpu/workloads/interleave.hpp"
#include "base/hash_map.hpp"
#include "base/text.hpp"

namespace ulna::cpu {
namespace {

/// Layers that each alone read the one before, and so become one step.
struct Fusion {
  std::vector<LayerSpec> layers;
  std::vector<NodeView> nodes;
  /// The first layer's input, then each layer's residual or dynamic operands, then a head's.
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

/// Whether `layers` should be one step, given that all but the last should.
bool pays_to_join(const Context& context, std::span<const LayerSpec> layers, const Target& target) {
  // What is rounded to float16 mustn't depend on the number of threads, as depth-first fusion does.
  const bool narrows = suits_float16(context, layers.back(), target);
  if (suits_float16(context, layers.front(), target) != narrows) return false;
  if (!narrows) return pays_depth_first(context, layers, target);
  // A tail's results stay in float32, and may be too faint for float16, which a new step checks.
  return layers.size() <= longest_float16_chain && layers[layers.size() - 2].tail.empty();
}

/// Lone layers, of which each alone reads the one before.
using Sequence = std::vector<Fusion>;

/// `layers` come last first.
std::vector<Sequence> sequences_of(std::vector<Fusion> layers, const SubgraphView& subgraph) {
  std::vector<Sequence> sequences;
  // By the ids of their outputs.
  HashMap<int32_t, size_t> open_ends;
  for (Fusion& layer : std::views::reverse(layers)) {
    const auto end = open_ends.find(layer.inputs[0].id());
    const size_t index = end != open_ends.end() ? end->second : sequences.size();
    if (index == sequences.size()) sequences.emplace_back();
    if (subgraph.use_count(layer.output) == 1) open_ends.try_emplace(layer.output.id(), index);
    sequences[index].push_back(std::move(layer));
  }
  return sequences;
}

/// Cuts a sequence into steps, at the places where the fewest bytes must go through memory.
void join_layers(Sequence sequence, const Target& target, std::vector<Fusion>& steps) {
  const Context& context = sequence[0].nodes[0].context();
  std::vector<LayerSpec> specs;
  for (Fusion& layer : sequence) specs.push_back(std::move(layer.layers[0]));
  // For the layers from each on: the length of the best first step, and all that they then store.
  std::vector<size_t> lengths(specs.size(), 1);
  std::vector<double> stored(specs.size() + 1);
  for (size_t first = specs.size(); first-- > 0;) {
    const std::span<const LayerSpec> rest = std::span(specs).subspan(first);
    stored[first] = HUGE_VAL;
    for (size_t count = 1; count <= rest.size(); ++count) {
      if (count > 1 && !pays_to_join(context, rest.first(count), target)) break;
      const double bytes =
          static_cast<double>(rest[count - 1].output.bytes()) + stored[first + count];
      if (bytes <= stored[first]) lengths[first] = count;
      stored[first] = std::min(stored[first], bytes);
    }
  }
  for (size_t first = 0; first < specs.size(); first += lengths[first]) {
    Fusion& step = steps.emplace_back(std::move(sequence[first]));
    step.layers[0] = std::move(specs[first]);
    for (size_t i = first + 1; i < first + lengths[first]; ++i) {
      const Fusion& next = sequence[i];
      step.layers.push_back(std::move(specs[i]));
      step.nodes.insert(step.nodes.end(), next.nodes.begin(), next.nodes.end());
      step.inputs.insert(step.inputs.end(), next.inputs.begin() + 1, next.inputs.end());
      step.output = next.output;
    }
  }
}

/// Makes `chain` the head of the step that alone reads it, if it can be.
bool take_head(Fusion& step, Chain& chain, const Target& target) {
  LayerSpec& spec = step.layers[0];
  if (step.layers.size() > 1 || suits_float16(step.nodes[0].context(), spec, target) ||
      !make_head(spec, chain)) {
    return false;
  }
  spec.head = std::move(chain.stages);
  step.nodes.insert(step.nodes.begin(), chain.nodes.begin(), chain.nodes.end());
  step.inputs[0] = chain.inputs[0];
  step.inputs.insert(step.inputs.end(), chain.inputs.begin() + 1, chain.inputs.end());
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
using Recipe =
    std::variant<std::vector<LayerSpec>, StripProductSpec, StripSource, MapStages, Interleaving>;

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
  if (subgraph.nodes().empty()) return {};
  EpilogueMatcher epilogues(subgraph, {.narrow_residual = true, .scaled_sums = true});
  StripMatcher strips(subgraph, target);
  const FactorMatcher factors(subgraph);
  std::vector<Fusion> layers;
  for (const NodeView& node : std::views::reverse(subgraph.nodes())) {
    if (strips.take(node, epilogues)) continue;
    if (std::optional<LayerSpec> spec = layer_of(node)) {
      FusedProduct fused = epilogues.match(node);
      if (!ScalarEpilogue::is_needed(node.context(), *spec))
        spec->tail = match_tail(epilogues, fused, *target.kernels);
      layers.push_back(with_epilogue(std::move(*spec), std::move(fused), factors));
    }
  }
  std::vector<Fusion> steps;
  for (Sequence& sequence : sequences_of(std::move(layers), subgraph))
    join_layers(std::move(sequence), target, steps);

  std::vector<Substitution> substitutions;
  for (StripFusion& fusion : std::move(strips).finish()) {
    // One that is alone needs no recipe, because its rule makes the same step.
    if (fusion.nodes.size() == 1 && fusion.nodes[0].as<op::BlockMatMul>()) continue;
    substitutions.push_back(fusion.product ? substitution_of(fusion, *fusion.product)
                                           : substitution_of(fusion, fusion.table));
  }
  for (Shuffle& shuffle : find_shuffles(subgraph))
    substitutions.push_back(substitution_of(shuffle, Interleaving{}));

  std::vector<bool> is_taken(subgraph.nodes().back().id() + 1);
  const auto mark = [&](const std::vector<NodeView>& nodes) {
    for (const NodeView& node : nodes) is_taken[node.id()] = true;
  };
  // By the ids of the inputs that they alone read.
  HashMap<int32_t, Fusion*> sole_readers;
  for (const Substitution& substitution : substitutions) mark(substitution.nodes);
  for (Fusion& step : steps) {
    mark(step.nodes);
    if (subgraph.use_count(step.inputs[0]) == 1) sole_readers[step.inputs[0].id()] = &step;
  }
  for (Chain& chain : find_chains(subgraph, is_taken, target)) {
    const auto reader = sole_readers.find(chain.output.id());
    if (reader != sole_readers.end() && take_head(*reader->second, chain, target)) continue;
    if (chain.nodes.size() > 1)
      substitutions.push_back(substitution_of(chain, std::move(chain.stages)));
  }
  for (Fusion& step : steps) {
    if (step.nodes.size() > 1)
      substitutions.push_back(substitution_of(step, std::move(step.layers)));
  }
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
  if (std::holds_alternative<Interleaving>(*recipe)) return make_interleaving(node, target);
  const std::vector layers = at_present_extents(std::get<std::vector<LayerSpec>>(*recipe), node);
  if (layers.size() == 1) return make_layer_workload(layers[0], node, target);
  if (WorkloadPointer chain = make_float16_chain(layers, node, target)) return chain;
  return make_depth_first_workload(node.context(), layers, target);
}

}  // namespace ulna::cpu

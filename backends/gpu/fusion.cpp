#include "gpu/fusion.hpp"

#include <ranges>
#include <unordered_set>

#include "gpu/operators/elementwise.hpp"
#include "gpu/operators/product.hpp"

namespace ulna::gpu {
namespace {

/// A tensor that only passes from one product to the input of others can be stored as float16.
void narrow_links(const SubgraphView& subgraph, std::vector<DeviceProduct>& products) {
  std::unordered_map<int32_t, std::vector<DeviceProduct*>> readers;
  for (DeviceProduct& product : products) readers[product.inputs()[0].id()].push_back(&product);
  for (DeviceProduct& product : products) {
    const TensorView result = product.nodes().back().output();
    const std::vector<DeviceProduct*>& next = readers[result.id()];
    if (!product.is_float() || std::ssize(next) != subgraph.use_count(result)) continue;
    product.write_float16();
    for (DeviceProduct* reader : next) reader->read_float16();
  }
}

/// The chains of two nodes or more, among those whose ids aren't `taken`.
std::vector<ElementwiseChain> match_chains(const SubgraphView& subgraph,
                                           std::unordered_set<int32_t> taken,
                                           const DeviceTraits& device) {
  // By the id of a tensor that has one use.
  std::unordered_map<int32_t, const NodeView*> readers;
  for (const NodeView& node : subgraph.nodes()) {
    for (size_t i = 0; i < node.input_count(); ++i) {
      if (subgraph.use_count(node.input(i)) == 1) readers[node.input(i).id()] = &node;
    }
  }
  std::vector<ElementwiseChain> chains;
  for (const NodeView& node : subgraph.nodes()) {
    if (taken.contains(node.id()) || !ElementwiseChain::suits(node)) continue;
    ElementwiseChain chain(node);
    for (const NodeView* next = readers[node.output().id()];
         next != nullptr && !taken.contains(next->id()) && chain.extend(*next, device);
         next = readers[next->output().id()]) {
      taken.insert(next->id());
    }
    if (chain.nodes().size() > 1) chains.push_back(std::move(chain));
  }
  return chains;
}

template <class Fused>
Substitution substitution_of(const Fused& fused, const Target& target) {
  std::string name;
  for (const NodeView& node : fused.nodes()) name += (name.empty() ? "" : "+") + node.name();
  auto recipe = std::make_shared<const Recipe>(fused.recipe(target));
  return {fused.nodes(), name, fused.inputs(), {fused.nodes().back().output()}, std::move(recipe)};
}

}  // namespace

std::vector<Substitution> fuse(const SubgraphView& subgraph, const Target& target) {
  const DeviceTraits& device = target.device.traits();
  EpilogueMatcher epilogues(subgraph, {.residual = device.most_arguments > 4});
  std::vector<DeviceProduct> products;
  std::unordered_set<int32_t> taken;
  for (const NodeView& node : std::views::reverse(subgraph.nodes())) {
    if (!node.as<op::Conv>() && !node.as<op::TransposedConv>() && !node.as<op::MatMul>()) continue;
    products.emplace_back(epilogues.match(node));
    for (const NodeView& fused : products.back().nodes()) taken.insert(fused.id());
  }
  if (target.fast_math) narrow_links(subgraph, products);

  std::vector<Substitution> substitutions;
  for (const DeviceProduct& product : std::views::reverse(products))
    substitutions.push_back(substitution_of(product, target));
  for (const ElementwiseChain& chain : match_chains(subgraph, std::move(taken), device))
    substitutions.push_back(substitution_of(chain, target));
  return substitutions;
}

}  // namespace ulna::gpu
